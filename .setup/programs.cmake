# What the tests, examples and benchmarks have in common. None of it reaches a user of posenc::posenc.
include(CheckCXXCompilerFlag)
include(${CMAKE_CURRENT_LIST_DIR}/compiler.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
find_package(Threads REQUIRED)

set(POSENC_ARCH native CACHE STRING "The -march of the programs' own code, such as Eigen's products; may be empty")

set(CMAKE_CXX_EXTENSIONS OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
endif()

add_library(posenc_program INTERFACE)
target_link_libraries(posenc_program INTERFACE posenc::posenc Threads::Threads)
target_include_directories(posenc_program INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(posenc_program INTERFACE POSENC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  set(posenc_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion)
  target_compile_options(posenc_program INTERFACE ${posenc_warnings})
  # The kernels are tested and timed as a user with no flags gets them: at -O2, and without -march.
  target_compile_options(posenc_library PRIVATE ${posenc_warnings} $<$<CONFIG:Release>:-O2>)
  # The AVX-512 intrinsics of g++ 12.1 and 12.2 say `x = x` for a value that does not matter. A pragma cannot excuse
  # them, as a precompiled header forgets it.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.[12]\\.")
    target_compile_options(posenc_program INTERFACE -Wno-init-self)
  endif()
  check_cxx_compiler_flag(-march=native POSENC_HAS_MARCH_NATIVE)
  if(POSENC_ARCH AND (POSENC_HAS_MARCH_NATIVE OR NOT POSENC_ARCH STREQUAL "native"))
    target_compile_options(posenc_program INTERFACE
      $<$<NOT:$<BOOL:$<TARGET_PROPERTY:POSENC_NO_ARCH>>>:-march=${POSENC_ARCH}>)
  endif()
endif()

# C is optional, and only for examples. It comes after the searches for libraries, which would look for their C parts.
if(POSENC_BUILD_EXAMPLES)
  if(NOT CMAKE_C_COMPILER)
    unset(CMAKE_C_COMPILER CACHE)  # check_language remembers a failure, but a compiler may have been installed since
  endif()
  include(CheckLanguage)
  check_language(C)
  if(CMAKE_C_COMPILER)
    enable_language(C)
    set(CMAKE_C_STANDARD 99)
    set(CMAKE_C_EXTENSIONS OFF)
  endif()
endif()

# Makes a program of each NAME.cpp and each folder NAME/ in the current folder, support/ aside. In examples/, its target
# is examples_NAME and its file is examples/NAME; the target posenc_examples builds them all. A folder's *.c files are
# compiled as C. A folder with a main.py and no main.cpp becomes a module for that script to load: of its other sources,
# or, if it has none, of libposenc. A program that includes <posenc/posenc.h> gets neither C++20 nor Eigen.
function(posenc_add_programs)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME kind)
  file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp */*.cpp */main.c */main.py)
  list(TRANSFORM names REPLACE "(/.*|\\.cpp)$" "")
  list(REMOVE_DUPLICATES names)
  list(FILTER names EXCLUDE REGEX "^(support$|cuda_)")  # cuda.sh builds the latter
  add_custom_target(posenc_${kind})
  foreach(name IN LISTS names)
    set(target ${kind}_${name})
    file(GLOB sources ${name}.cpp ${name}/*.cpp)
    posenc_find_libraries(${kind}/${name} libraries missing ${sources})
    file(GLOB c_sources ${name}/*.c)
    list(APPEND sources ${c_sources})
    if(c_sources AND NOT CMAKE_C_COMPILER)
      message(STATUS "posenc: skipping ${kind}/${name}, for lack of gcc or another C compiler")
      file(APPEND ${PROJECT_BINARY_DIR}/missing/${kind}/${name} "gcc\n")
      set(missing gcc)
    endif()
    if(missing)
      continue()
    endif()

    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/main.py AND NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}/main.cpp)
      add_library(${target} MODULE ${sources})
      set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX "")
    else()
      add_executable(${target} ${sources})
    endif()
    add_dependencies(posenc_${kind} ${target})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})

    set(c_header "")
    foreach(source IN LISTS sources)
      file(STRINGS ${source} line REGEX "^#include <posenc/posenc\\.h>")
      string(APPEND c_header ${line})
    endforeach()
    if(NOT sources)  # a static library cannot be loaded, and a shared twin would compile the kernels again
      target_sources(${target} PRIVATE $<TARGET_OBJECTS:posenc_library>)
      add_dependencies(${target} posenc_library)
      set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
    elseif(c_header)
      target_link_libraries(${target} PRIVATE posenc::c Threads::Threads ${libraries})
      target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:posenc_program,INTERFACE_COMPILE_OPTIONS>)
      set_target_properties(${target} PROPERTIES CXX_STANDARD 17)
    elseif(name STREQUAL "real_layers")  # the default example stays header-only, the quickest way to one program
      target_link_libraries(${target} PRIVATE posenc_program ${libraries})
    else()
      target_link_libraries(${target} PRIVATE posenc_program posenc::compiled ${libraries})
    endif()
  endforeach()
endfunction()
