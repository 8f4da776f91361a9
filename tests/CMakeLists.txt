cunmf_dependency(GTest 1.12 https://github.com/google/googletest.git v1.14.0 INSTALL_GTEST=OFF)
add_subdirectory(cases)
add_subdirectory(fuzz)
add_subdirectory(io)
add_subdirectory(cuda)
add_subdirectory(simulated)

# Here they run beside the C++ tests. Python_EXECUTABLE needs the packages of the group `dev`.
if(CUNMF_PYTHON AND CUNMF_CLI)
  get_directory_property(python DIRECTORY ../src/python DEFINITION Python_EXECUTABLE)
  foreach(suite cli python)
    add_test(NAME ${suite} COMMAND ${python} -m pytest -q tests/${suite}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(${suite} PROPERTIES
      ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;CUNMF_BIN=$<TARGET_FILE:cunmf_cli>")
  endforeach()
  set_tests_properties(python PROPERTIES COST 3)  # the longest start first
endif()
