# The models are tiny, and optimising both passes would take far longer than their tests run.
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  target_compile_options(training_tests PRIVATE -O0)
  set_target_properties(training_tests PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()
