# The simulated device compiles these same files with the host compiler.
set(sources algorithms.cu backend.cu blas.cpp context.cpp graph.cpp memory_pool.cpp pattern.cu
  schedule.cu staging.cpp trials.cpp)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

if(CUNMF_HAS_CUDA)
  add_library(cunmf_cuda OBJECT ${sources} cublas_loader.cpp driver.cpp)
  target_link_libraries(cunmf_cuda PUBLIC cunmf_cuda_settings)
  set_source_files_properties(backend.cu PROPERTIES COMPILE_OPTIONS -Xptxas=-warn-spills)
else()
  add_library(cunmf_cuda OBJECT absent.cpp)
  target_compile_definitions(cunmf_cuda PRIVATE CUNMF_WHY_NO_CUDA="${CUNMF_WHY_NO_CUDA}")
endif()
target_link_libraries(cunmf_cuda PRIVATE cunmf_base)
set_target_properties(cunmf_cuda PROPERTIES CUNMF_PORTABLE_SOURCES "${sources}")
