foreach(way find_package find_package_without_json fetch_content add_subdirectory parent_eigen pkg_config
            copied_headers)
  add_test(NAME packaging.${way} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${way})
  set_tests_properties(packaging.${way} PROPERTIES LABELS packaging COST 10 ENVIRONMENT
    "CXX=${posenc_compiler};EIGEN_INCLUDE=$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>")
  if(Eigen3_DIR)
    set_property(TEST packaging.${way} APPEND PROPERTY ENVIRONMENT "Eigen3_DIR=${Eigen3_DIR}")
  endif()
endforeach()

# Never built: it puts the files in compile_commands.json for editors and clang-tidy.
add_library(packaging_sources OBJECT EXCLUDE_FROM_ALL consumer/main.cpp consumer/hf.cpp consumer/paths.cpp everything.cpp)
target_link_libraries(packaging_sources PRIVATE posenc_program posenc::hf)
