if(NOT CUNMF_HAS_CUDA)
  return()
endif()

cunmf_bundle_program(pipe_corpus)

add_executable(cunmf_gpu_bench
  baseline.cu ceilings.cu harness.cpp iterations.cpp kernels.cpp main.cpp)
target_link_libraries(cunmf_gpu_bench PRIVATE
  cunmf_core cunmf_cuda cunmf_corpus cunmf_io benchmark::benchmark
  CUDA::cublas CUDA::cusparse)
add_dependencies(cunmf_gpu_bench pipe_corpus)
cunmf_bundle_program(cunmf_gpu_bench)
