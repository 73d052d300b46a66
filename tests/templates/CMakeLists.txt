# The C interface is for engines that cannot take C++20. examples/c_interface compiles its header as C.
add_test(NAME templates.c_header_is_cxx17
         COMMAND ${CMAKE_CXX_COMPILER} -std=c++17 -fsyntax-only -Wall -Wextra -Wpedantic -Werror -fno-exceptions
                 -x c++ ${PROJECT_SOURCE_DIR}/examples/c_interface/posenc_c.h)
set_tests_properties(templates.c_header_is_cxx17 PROPERTIES LABELS templates)
