cunmf_need(json)

foreach(example three-by-three.json twelve-terms.json)
  file(READ ${example} text)
  file(CONFIGURE OUTPUT ${example}.inc CONTENT "R\"json(${text})json\"" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${example})
endforeach()

# Linked once with the real CUDA back end, here, and once with the simulated device.
set(cases agreement_test.cpp arrays_test.cpp blocks_test.cpp defaults_test.cpp numbers_test.cpp properties_test.cpp
  processes_test.cpp real_data_test.cpp journal_test.cpp survey_test.cpp worked_examples_test.cpp)
add_library(cunmf_cases OBJECT support.cpp ${cases})
target_include_directories(cunmf_cases PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cunmf_cases PUBLIC cunmf_core cunmf_io GTest::gtest_main PRIVATE cunmf_json)
target_compile_options(cunmf_cases PRIVATE -O0)  # slow to optimise, quick to run
set_source_files_properties(support.cpp PROPERTIES COMPILE_OPTIONS -O1)

add_executable(cunmf_tests control_test.cpp pool_test.cpp platform_test.cpp threads_test.cpp)
target_compile_options(cunmf_tests PRIVATE -O0)
target_link_libraries(cunmf_tests PRIVATE cunmf_cases cunmf_core cunmf_cuda)
add_test(NAME cases COMMAND cunmf_tests --gtest_brief=1)
