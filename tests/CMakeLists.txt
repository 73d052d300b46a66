# The *_test.cpp files of a folder make one executable, <folder>_tests. A file named allocation_test.cpp replaces
# operator new, so it gets an executable of its own, <folder>_allocation_tests.
file(GLOB test_sources CONFIGURE_DEPENDS */*_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "_test\\.cpp$")

posenc_find_libraries(tests libraries missing ${test_sources} ${support_sources})
if(missing)
  return()
endif()

# Quicker to compile than -O3, at which the examples and benchmarks check their answers.
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  add_compile_options($<$<CONFIG:Release>:-O2>)
endif()

# Owns the precompiled header, which needs a source file even when support/ holds only headers.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(posenc_test_support STATIC ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp ${support_sources})
target_include_directories(posenc_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(posenc_test_support PUBLIC posenc_program ${libraries})
target_precompile_headers(posenc_test_support PRIVATE <gtest/gtest.h> <posenc/posenc.hpp>)

# Most of a test file's compile time goes to the kernels, so a folder's files are compiled together and share them.
# Names at namespace scope, anonymous ones too, must therefore be unique within a folder.
set(CMAKE_UNITY_BUILD ON)

include(GoogleTest)
add_custom_target(posenc_tests)
foreach(source IN LISTS test_sources)
  string(REGEX REPLACE ".*/([^/]+)/[^/]+$" "\\1" suite ${source})
  if(source MATCHES "/allocation_test\\.cpp$")
    string(APPEND suite _allocation)
  endif()
  if(NOT TARGET ${suite}_tests)
    add_executable(${suite}_tests)
    add_dependencies(posenc_tests ${suite}_tests)
    target_link_libraries(${suite}_tests PRIVATE posenc_test_support)
    target_precompile_headers(${suite}_tests REUSE_FROM posenc_test_support)
    gtest_discover_tests(${suite}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                         PROPERTIES LABELS ${suite} TIMEOUT 300)
  endif()
  target_sources(${suite}_tests PRIVATE ${source})
endforeach()

set(CMAKE_UNITY_BUILD OFF)

# The decoder's checkpoints are tiny, and optimising it with the config reader would take far longer than its tests run.
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  target_compile_options(decoder_tests PRIVATE -O0)
  set_target_properties(decoder_tests PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endif()

# It needs downloads, so only `tests/run --models` builds and runs it.
add_executable(real_models EXCLUDE_FROM_ALL decoder/real_models.cpp)
target_link_libraries(real_models PRIVATE posenc_test_support)

file(GLOB own_builds CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file IN LISTS own_builds)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
