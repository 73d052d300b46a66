# Lets the project's own programs build with a compiler that is not the system's, such as conda-forge's.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # there are none, and the scan would need a tool that clang may come without

set(posenc_link_flags "")
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING
   AND NOT "/usr/include" IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  # It has a sysroot of its own. The system's libraries come last, so that its C library's headers still win.
  string(APPEND CMAKE_CXX_FLAGS " -idirafter /usr/include")
endif()

# For tests that compile something: the compiler with this build's flags, as one command.
set(posenc_compiler ${PROJECT_BINARY_DIR}/compiler)
file(CONFIGURE OUTPUT ${posenc_compiler} @ONLY CONTENT [[
#!/bin/sh
exec "@CMAKE_CXX_COMPILER@" @CMAKE_CXX_COMPILER_ARG1@ @CMAKE_CXX_FLAGS@ "$@"
]])
file(CHMOD ${posenc_compiler} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE)
