add_executable(cunmf_gpu_counts counts.cpp)
target_link_libraries(cunmf_gpu_counts PRIVATE cunmf_simulated cunmf_core cunmf_io)
target_compile_options(cunmf_gpu_counts PRIVATE -O1)  # as the simulated device
