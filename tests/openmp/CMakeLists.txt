if(TARGET openmp_tests)
  target_link_libraries(openmp_tests PRIVATE OpenMP::OpenMP_CXX)
  set_target_properties(openmp_tests PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)  # those were made without OpenMP
endif()

add_test(NAME openmp.header_asks_for_its_flag COMMAND_EXPAND_LISTS
         COMMAND ${posenc_compiler} -std=c++20 -fsyntax-only -x c++ ${PROJECT_SOURCE_DIR}/include/posenc/openmp.hpp)
set_tests_properties(openmp.header_asks_for_its_flag PROPERTIES LABELS openmp PASS_REGULAR_EXPRESSION "needs OpenMP")
