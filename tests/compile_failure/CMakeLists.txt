# Each file makes one mistake when POSENC_MISTAKE is defined, and must then be refused with the given diagnostic.
# Without the macro it must compile, which shows that the mistake is the only fault in it.
function(posenc_add_compile_failure name diagnostic)
  # Never built: it puts the file in compile_commands.json for editors and clang-tidy.
  add_library(compile_failure_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(compile_failure_${name} PRIVATE posenc_program)

  # The compiler is called directly, as two builds cannot run in one build folder at once.
  add_test(NAME compile_failure.${name} COMMAND_EXPAND_LISTS
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${diagnostic}
                   ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp
                   "-I$<JOIN:$<TARGET_PROPERTY:posenc,INTERFACE_INCLUDE_DIRECTORIES>,;-I>")
  set_tests_properties(compile_failure.${name} PROPERTIES LABELS compile_failure)
endfunction()

posenc_add_compile_failure(column_major_tensor "Eigen::RowMajor")
posenc_add_compile_failure(member_without_stage "PositionalEncoding")
posenc_add_compile_failure(misspelt_member "PositionalEncoding")
posenc_add_compile_failure(no_backward_pass "has no backward pass")
