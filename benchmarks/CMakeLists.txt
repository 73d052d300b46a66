# NAME.cpp, or a folder NAME/ of sources, is a program. Its #include lines decide which libraries it links.
posenc_add_programs()

# All that is timed as posenc is built as a user with no flags gets it.
if(TARGET benchmarks_peers AND CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  set_target_properties(benchmarks_peers PROPERTIES POSENC_NO_ARCH ON)
  target_compile_options(benchmarks_peers PRIVATE $<$<CONFIG:Release>:-O2>)
endif()
