cunmf_sources(tests *_test.cpp)
add_executable(io_tests ${tests})
target_link_libraries(io_tests PRIVATE cunmf cunmf_io GTest::gtest_main cunmf_zlib
  $<TARGET_NAME_IF_EXISTS:cunmf_hdf5>)
target_compile_definitions(io_tests PRIVATE CUNMF_IO_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  CUNMF_FUZZ_SEEDS="${CMAKE_CURRENT_SOURCE_DIR}/../fuzz/seeds")
target_compile_options(io_tests PRIVATE -O0)  # tables of cases, which are slow to optimise
add_test(NAME io COMMAND io_tests)

add_executable(read_matrix read_matrix.cpp)
target_link_libraries(read_matrix PRIVATE cunmf_io)
