add_library(cunmf_corpus STATIC corpus.cpp)
target_include_directories(cunmf_corpus PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cunmf_corpus PUBLIC cunmf_settings PRIVATE OpenMP::OpenMP_CXX)

add_executable(make_corpus make_corpus.cpp)
target_link_libraries(make_corpus PRIVATE cunmf_corpus cunmf_base)

add_executable(pipe_corpus pipe_corpus.cpp)
target_link_libraries(pipe_corpus PRIVATE cunmf_corpus)

if(CUNMF_BENCHMARKS)
  cunmf_dependency(benchmark 1.7 https://github.com/google/benchmark.git v1.8.5
    BENCHMARK_ENABLE_TESTING=OFF BENCHMARK_ENABLE_INSTALL=OFF)
  add_executable(cunmf_bench cpu_bench.cpp)
  target_link_libraries(cunmf_bench PRIVATE cunmf_core cunmf_cuda cunmf_corpus benchmark::benchmark)
  add_subdirectory(cuda)
endif()
