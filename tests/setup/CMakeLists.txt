# The run scripts, with mocks in place of the commands that install.
foreach(case own_eigen_by_prefix own_eigen_by_dir own_eigen_by_pkg_config no_eigen own_headers only_venv_missing
             one_python_environment one_conda_environment one_build_folder)
  add_test(NAME setup.${case} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_SOURCE_DIR} ${case})
  set_tests_properties(setup.${case} PROPERTIES LABELS setup COST 1 TIMEOUT 300 SKIP_RETURN_CODE 77
                       ENVIRONMENT CXX=${posenc_compiler})
endforeach()
