set(compile ${posenc_compiler} "-I$<JOIN:$<TARGET_PROPERTY:posenc,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>"
            -I${PROJECT_SOURCE_DIR}/tests/cuda/on_host)

add_test(NAME compile_failure.old_standard COMMAND_EXPAND_LISTS
         COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/old_standard.sh ${compile})

# Reading the library is most of each compile below, so it is done once.
set(precompiled ${CMAKE_CURRENT_BINARY_DIR}/library.hpp)
file(CONFIGURE OUTPUT ${precompiled} CONTENT "#include <posenc/posenc.hpp>\n")
add_test(NAME compile_failure.precompile COMMAND_EXPAND_LISTS
         COMMAND ${compile} -std=c++20 -x c++-header -c ${precompiled} -o ${precompiled}.gch)
set_tests_properties(compile_failure.precompile PROPERTIES FIXTURES_SETUP precompiled_library)
set_tests_properties(compile_failure.old_standard compile_failure.precompile PROPERTIES LABELS compile_failure)

# Each file makes one mistake when POSENC_MISTAKE is defined, and must then be refused with the given diagnostic.
# Without the macro it must compile, which shows that the mistake is the only fault in it.
function(posenc_add_compile_failure name diagnostic)
  # Never built: it puts the file in compile_commands.json for editors and clang-tidy.
  add_library(compile_failure_${name} OBJECT EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(compile_failure_${name} PRIVATE posenc_program)
  target_include_directories(compile_failure_${name} PRIVATE ../cuda/on_host)

  # The compiler is called directly, as two builds cannot run in one build folder at once.
  add_test(NAME compile_failure.${name} COMMAND_EXPAND_LISTS
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${diagnostic}
                   ${compile} -std=c++20 -fsyntax-only -include ${precompiled} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cpp)
  set_tests_properties(compile_failure.${name} PROPERTIES LABELS compile_failure FIXTURES_REQUIRED precompiled_library)
endfunction()

posenc_add_compile_failure(column_major_tensor "Eigen::RowMajor")
posenc_add_compile_failure(cuda_call_without_nvcc "must be compiled by nvcc")
posenc_add_compile_failure(cuda_encoding_of_doubles "in float")
posenc_add_compile_failure(member_without_stage "PositionalEncoding")
posenc_add_compile_failure(misspelt_member "PositionalEncoding")
posenc_add_compile_failure(no_backward_pass "has no backward pass")
posenc_add_compile_failure(no_decode_keys "cannot shift its keys")
