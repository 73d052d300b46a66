# Included in CI's build after project(). Each example and benchmark would parse the headers again, which is half
# of its compile time. Here they share them, and their own code is built at -O1.
# real_layers, the example that every user builds first, is left as they build it, and so are those in C.
# The races against peers have flags of their own.

# Programs and modules can share a precompiled header only if they agree on this.
add_compile_options(-fPIC)

function(posenc_share_headers)
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(posenc_headers OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_precompile_headers(posenc_headers PRIVATE <posenc/posenc.hpp>)
  target_link_libraries(posenc_headers PRIVATE posenc_program posenc::compiled)

  get_directory_property(examples DIRECTORY examples BUILDSYSTEM_TARGETS)
  get_directory_property(benchmarks DIRECTORY benchmarks BUILDSYSTEM_TARGETS)
  set(targets posenc_headers ${examples} ${benchmarks})
  list(FILTER targets EXCLUDE REGEX "^posenc_(examples|benchmarks)$|^examples_(real_layers|c_interface)|^benchmarks_(peers|relative)$")
  foreach(target IN LISTS targets)
    target_compile_options(${target} PRIVATE -O1)
    if(NOT target STREQUAL "posenc_headers")
      target_precompile_headers(${target} REUSE_FROM posenc_headers)
    endif()
  endforeach()
endfunction()

cmake_language(DEFER CALL posenc_share_headers)
