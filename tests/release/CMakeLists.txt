# The compiler is called directly, as two builds cannot run in one build folder at once. As in CMake's own commands,
# /usr/include is left out: it would hide the C library of a compiler that brings its own.
separate_arguments(flags NATIVE_COMMAND "${CMAKE_CXX_FLAGS}")
set(folders "$<FILTER:$<TARGET_PROPERTY:posenc_hf,INTERFACE_INCLUDE_DIRECTORIES>,EXCLUDE,^/usr/include$>")
add_test(NAME release.paths COMMAND_EXPAND_LISTS
         COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/paths.sh ${CMAKE_CXX_COMPILER} ${flags} -std=c++20
                 "-I$<JOIN:${folders},;-I>")
set_tests_properties(release.paths PROPERTIES LABELS release COST 10)
