# The *_test.cpp files of a folder make one executable, <folder>_tests. A file named allocation_test.cpp replaces
# operator new, so it gets an executable of its own, <folder>_allocation_tests.
file(GLOB test_sources CONFIGURE_DEPENDS */*_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "_test\\.cpp$")
file(GLOB own_builds CONFIGURE_DEPENDS */CMakeLists.txt)

set(POSENC_SKIP_TESTS "" CACHE STRING "The folders of tests/ that are neither built nor run")
foreach(folder IN LISTS POSENC_SKIP_TESTS)
  list(FILTER test_sources EXCLUDE REGEX "/${folder}/[^/]+$")
  list(FILTER own_builds EXCLUDE REGEX "/${folder}/[^/]+$")
endforeach()

# Only tests/openmp is built with OpenMP, so that the others show that they need none.
set(plain_sources ${test_sources})
list(FILTER plain_sources EXCLUDE REGEX "/openmp/[^/]+$")
posenc_find_libraries(tests libraries missing ${plain_sources} ${support_sources})
if(missing)
  return()
endif()
if(NOT OpenMP_FOUND)
  message(STATUS "posenc: skipping tests/openmp, for lack of the compiler's OpenMP")
  set(test_sources ${plain_sources})
endif()

# The kernels are optimised once, in posenc::compiled. The tests themselves take longer to optimise than to run.
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  add_compile_options($<$<CONFIG:Release>:-Og>)
  set(support_level $<$<CONFIG:Release>:-O1>)  # it holds the oracle
endif()

# A folder's files are compiled together, and share the templates that they use. Names at namespace scope, anonymous
# ones too, must therefore be unique within a folder.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_library(posenc_test_support STATIC ${support_sources})
target_include_directories(posenc_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(posenc_test_support PUBLIC posenc_program posenc::compiled ${libraries})
target_compile_options(posenc_test_support PRIVATE ${support_level})
target_precompile_headers(posenc_test_support PRIVATE <gtest/gtest.h> <posenc/posenc.hpp> <posenc/hf.hpp>)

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

# It needs downloads, so only `tests/run --models` builds and runs it.
add_executable(real_models EXCLUDE_FROM_ALL models/real_models.cpp)
target_link_libraries(real_models PRIVATE posenc_test_support)
target_precompile_headers(real_models REUSE_FROM posenc_test_support)

# It needs transformers, so only tests/reference/hf/run builds and runs it.
add_executable(attention_sweep EXCLUDE_FROM_ALL hf/sweep.cpp)
target_link_libraries(attention_sweep PRIVATE posenc_test_support)
target_precompile_headers(attention_sweep REUSE_FROM posenc_test_support)

# Likewise, for tests/reference/hf/census.
add_executable(family_census EXCLUDE_FROM_ALL hf/census.cpp)
target_link_libraries(family_census PRIVATE posenc_test_support)
target_precompile_headers(family_census REUSE_FROM posenc_test_support)

foreach(list_file IN LISTS own_builds)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
