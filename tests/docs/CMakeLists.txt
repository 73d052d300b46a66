# The scripts find the pages when they run, so a new page needs no edit here.
add_test(NAME docs.links COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/links.sh README.md docs examples benchmarks tests
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME docs.faults_are_found COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/faults.sh ${posenc_compiler})
set_tests_properties(docs.links docs.faults_are_found PROPERTIES LABELS docs)

# The compiler is called directly, as two builds cannot run in one build folder at once.
if(NOT CMAKE_CROSSCOMPILING)
  set(folders $<REMOVE_DUPLICATES:$<TARGET_PROPERTY:posenc_hf,INTERFACE_INCLUDE_DIRECTORIES>>)
  add_test(NAME docs.code COMMAND_EXPAND_LISTS WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
           COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/code.sh ${posenc_compiler} "-I$<JOIN:${folders},;-I>")
  set_tests_properties(docs.code PROPERTIES LABELS docs COST 10)
endif()
