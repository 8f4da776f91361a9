set(sources device_data_test.cu pipeline_test.cpp real_data_test.cpp seam_test.cpp)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(gpu_test_sources ${sources} PARENT_SCOPE)
# Of the shared cases, only those on the GPU.
set(gpu_test_filter "--gtest_filter=-*/reference:*/cpu*")
set(gpu_test_filter ${gpu_test_filter} PARENT_SCOPE)

if(CUNMF_HAS_CUDA)
  add_executable(cunmf_gpu_tests ${sources} main.cpp)
  target_compile_options(cunmf_gpu_tests PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_link_libraries(cunmf_gpu_tests PRIVATE cunmf_cases cunmf_core cunmf_cuda cunmf_io)
  cunmf_bundle_program(cunmf_gpu_tests)
  add_test(NAME gpu COMMAND cunmf_gpu_tests --gtest_brief=1 ${gpu_test_filter})
endif()
