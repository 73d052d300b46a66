# Here the tests of this folder and the example run on the host, and need no CUDA. `run` builds them for a GPU.
add_library(cuda_per_thread OBJECT EXCLUDE_FROM_ALL per_thread.cpp)
target_compile_definitions(cuda_per_thread PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)
target_link_libraries(cuda_per_thread PRIVATE posenc_program posenc::compiled)
target_link_libraries(cuda_tests PRIVATE cuda_per_thread)

foreach(target cuda_tests cuda_allocation_tests cuda_per_thread)
  target_include_directories(${target} PRIVATE on_host)
  # A kernel reads any elements as one uint4.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-fno-strict-aliasing>)
endforeach()

file(CONFIGURE OUTPUT example.cpp CONTENT "#include \"examples/cuda_paged_cache/main.cu\"\n")
add_executable(cuda_example_on_host ${CMAKE_CURRENT_BINARY_DIR}/example.cpp)
add_dependencies(posenc_tests cuda_example_on_host)
target_include_directories(cuda_example_on_host PRIVATE on_host)
target_link_libraries(cuda_example_on_host PRIVATE posenc_test_support)
target_precompile_headers(cuda_example_on_host REUSE_FROM posenc_test_support)
add_test(NAME cuda.example COMMAND cuda_example_on_host)
set_tests_properties(cuda.example PROPERTIES LABELS cuda)
