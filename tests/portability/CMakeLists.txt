# Never built: it puts the files in compile_commands.json for editors. tests/portability/run builds them.
add_library(portability_sources OBJECT EXCLUDE_FROM_ALL core.cpp mixed_march.cpp)
target_link_libraries(portability_sources PRIVATE posenc_test_support)
