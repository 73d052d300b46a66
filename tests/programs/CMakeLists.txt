# full_output.sh needs the built programs, so CI's steps `examples` and `benchmarks` run it.
foreach(script public_api snippets)
  add_test(NAME programs.${script} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
  set_tests_properties(programs.${script} PROPERTIES LABELS programs)
endforeach()
