foreach(target c_tests c_allocation_tests)
  target_link_libraries(${target} PRIVATE posenc::c)
endforeach()

# -Wpadded holds the header to its rule that no struct has padding, which a later field could be mistaken for.
foreach(standard c99 c++11 c++17)
  string(REGEX REPLACE "[0-9]" "" language ${standard})
  add_test(NAME c.header_is_${standard}
           COMMAND ${CMAKE_CXX_COMPILER} -x ${language} -std=${standard} -fsyntax-only -pedantic-errors -Wall -Wextra
                   -Wpadded -Wundef -Werror -I ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/header.c)
  set_tests_properties(c.header_is_${standard} PROPERTIES LABELS c)
endforeach()

# Never built: it puts the file in compile_commands.json for editors and clang-tidy.
if(CMAKE_C_COMPILER_LOADED)
  add_library(c_sources OBJECT EXCLUDE_FROM_ALL header.c)
  target_link_libraries(c_sources PRIVATE posenc::c)
endif()
