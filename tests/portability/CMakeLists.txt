# Never built: it puts the files in compile_commands.json for editors. tests/portability/run builds them.
add_library(portability_sources OBJECT EXCLUDE_FROM_ALL core.cpp host_program.cpp mixed_march.cpp some_kernels.cpp)
target_link_libraries(portability_sources PRIVATE posenc_test_support)

add_test(NAME portability.msvc_macros
         COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/msvc_macros.sh ${posenc_compiler} ${PROJECT_SOURCE_DIR}/include)
set_tests_properties(portability.msvc_macros PROPERTIES LABELS portability)
