# libposenc, static or, with BUILD_SHARED_LIBS, shared. There are two ways to link it:
#
#   posenc::c          for posenc.h: it asks for no C++ standard and no Eigen
#   posenc::compiled   for C++20: posenc::posenc, with the kernels taken from the library
add_library(posenc_library ${PROJECT_SOURCE_DIR}/src/posenc.cpp)
target_link_libraries(posenc_library PRIVATE $<BUILD_INTERFACE:posenc::posenc>)
target_compile_definitions(posenc_library PRIVATE POSENC_SEPARATE_COMPILATION)
target_include_directories(posenc_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(posenc_library PROPERTIES
  OUTPUT_NAME posenc
  EXPORT_NAME c
  VERSION ${PROJECT_VERSION}
  SOVERSION 0  # for good, as posenc.h only grows
  POSITION_INDEPENDENT_CODE ON
  CXX_SCAN_FOR_MODULES OFF
  # posenc::compiled needs the C++ symbols too, whatever a parent project hides.
  CXX_VISIBILITY_PRESET default
  VISIBILITY_INLINES_HIDDEN OFF
  WINDOWS_EXPORT_ALL_SYMBOLS ON)
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(posenc_library PROPERTIES EXCLUDE_FROM_ALL ON)  # users of the headers alone must not pay
endif()

# With no build type CMake passes no -O, and the kernels would be many times slower. The user's own level stands.
get_directory_property(posenc_options COMPILE_OPTIONS)
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" AND NOT " ${CMAKE_CXX_FLAGS};${posenc_options}" MATCHES "[ ;]-O")
  target_compile_options(posenc_library PRIVATE $<$<CONFIG:>:-O2>)
  target_compile_definitions(posenc_library PRIVATE $<$<CONFIG:>:NDEBUG>)
endif()

# Engines often turn exceptions off, and posenc.h's functions need them inside.
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC)
  target_compile_options(posenc_library PRIVATE -fexceptions)
endif()

# What the C++ compiler links of its own accord, and a C compiler does not.
set(posenc_cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER posenc_cxx_runtime INCLUDE REGEX "c\\+\\+|^m$")
list(REMOVE_DUPLICATES posenc_cxx_runtime)
get_target_property(posenc_library_type posenc_library TYPE)
if(posenc_library_type STREQUAL "STATIC_LIBRARY")
  foreach(library IN LISTS posenc_cxx_runtime)
    target_link_libraries(posenc_library INTERFACE $<$<NOT:$<LINK_LANGUAGE:CXX>>:${library}>)
  endforeach()
endif()
add_library(posenc::c ALIAS posenc_library)

add_library(posenc_compiled INTERFACE)
add_library(posenc::compiled ALIAS posenc_compiled)
target_link_libraries(posenc_compiled INTERFACE posenc::posenc posenc_library)
target_compile_definitions(posenc_compiled INTERFACE POSENC_SEPARATE_COMPILATION)
set_target_properties(posenc_compiled PROPERTIES EXPORT_NAME compiled)
