# An installed GoogleTest links only with the standard library that it was built for. For any other, such as libc++ on
# Debian, the tests build it from its sources.
if(NOT POSENC_BUILD_TESTS OR CMAKE_DISABLE_FIND_PACKAGE_GTest)
  return()
endif()

if(GTest_FOUND)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES GTest::gtest)
  check_cxx_source_compiles([[
    #include <string>
    namespace testing { std::string TempDir(); }
    int main() { return testing::TempDir().empty(); }
  ]] POSENC_GTEST_LINKS)
  unset(CMAKE_REQUIRED_LIBRARIES)
  if(POSENC_GTEST_LINKS)
    return()
  endif()
  set(posenc_target_of_gtest "")
  set(posenc_package_of_gtest googletest)
endif()

find_path(POSENC_GTEST_SOURCES src/gtest-all.cc PATHS ENV POSENC_GTEST_SOURCES /usr/src/googletest/googletest
          NO_DEFAULT_PATH)
if(POSENC_GTEST_SOURCES)
  add_library(posenc_gtest STATIC EXCLUDE_FROM_ALL
              ${POSENC_GTEST_SOURCES}/src/gtest-all.cc ${POSENC_GTEST_SOURCES}/src/gtest_main.cc)
  target_include_directories(posenc_gtest SYSTEM PUBLIC ${POSENC_GTEST_SOURCES}/include PRIVATE ${POSENC_GTEST_SOURCES})
  target_compile_features(posenc_gtest PUBLIC cxx_std_20)
  target_compile_options(posenc_gtest PRIVATE -O0 -w)
  set(posenc_target_of_gtest posenc_gtest)
endif()
