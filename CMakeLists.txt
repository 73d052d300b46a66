cmake_minimum_required(VERSION 3.21...3.31)

set(posenc_version_header ${CMAKE_CURRENT_LIST_DIR}/include/posenc/version.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${posenc_version_header})
file(STRINGS ${posenc_version_header} posenc_version REGEX "^#define POSENC_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM posenc_version REPLACE "[^0-9]" "")
list(JOIN posenc_version . posenc_version)

project(posenc VERSION ${posenc_version} LANGUAGES CXX
        DESCRIPTION "Transformer positional encodings and fused attention on Eigen")

option(POSENC_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})
option(POSENC_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(POSENC_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(POSENC_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})

# No version given to find_package accepts both Eigen 3.4 and Eigen 5, so the version is compared afterwards.
set(posenc_eigen_minimum 3.4)
if(NOT TARGET Eigen3::Eigen)
  find_package(Eigen3 QUIET NO_MODULE)
  if(NOT Eigen3_FOUND OR Eigen3_VERSION VERSION_LESS posenc_eigen_minimum)
    message(FATAL_ERROR "posenc needs Eigen ${posenc_eigen_minimum} or later. Install it (libeigen3-dev on Debian and "
                        "Ubuntu), or add its prefix to CMAKE_PREFIX_PATH.")
  endif()
endif()

add_library(posenc INTERFACE)
add_library(posenc::posenc ALIAS posenc)
target_compile_features(posenc INTERFACE cxx_std_20)
target_include_directories(posenc INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(posenc INTERFACE Eigen3::Eigen)

include(.setup/library.cmake)

set(posenc_hf_skipped "posenc: skipping posenc::hf, for lack of nlohmann/json (nlohmann-json3-dev on Debian and Ubuntu)")
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json QUIET)
endif()
if(TARGET nlohmann_json::nlohmann_json)
  add_library(posenc_hf INTERFACE)
  add_library(posenc::hf ALIAS posenc_hf)
  target_link_libraries(posenc_hf INTERFACE posenc::posenc nlohmann_json::nlohmann_json)
else()
  message(STATUS "${posenc_hf_skipped}")
endif()

if(POSENC_INSTALL)
  include(.setup/install.cmake)
endif()

if(POSENC_BUILD_TESTS OR POSENC_BUILD_EXAMPLES OR POSENC_BUILD_BENCHMARKS)
  include(.setup/programs.cmake)
  enable_testing()
endif()
if(POSENC_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(POSENC_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(POSENC_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
