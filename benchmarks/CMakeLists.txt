# NAME.cpp, or a folder NAME/ of sources, is a program. Its #include lines decide which libraries it links.
posenc_add_programs()

# All that is timed as posenc beside a peer's attention is built as a user with no flags gets it.
foreach(target benchmarks_peers benchmarks_relative)
  if(TARGET ${target} AND CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    set_target_properties(${target} PROPERTIES POSENC_NO_ARCH ON)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
  endif()
endforeach()
