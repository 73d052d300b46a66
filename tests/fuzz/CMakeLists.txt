# Never built: it puts the files in compile_commands.json for editors and clang-tidy. tests/fuzz/run builds the fuzzers.
add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL config.cpp gguf.cpp)
target_include_directories(fuzz_sources PRIVATE ..)
target_link_libraries(fuzz_sources PRIVATE posenc_program posenc::hf)
