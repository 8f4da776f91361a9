# A project of its own, which uses an installed cunmf:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=<prefix> && cmake --build build-examples
cmake_minimum_required(VERSION 3.25)
project(cunmf_examples LANGUAGES CXX)

find_package(cunmf 0.2 REQUIRED)
enable_testing()

add_executable(host host.cpp)
target_link_libraries(host PRIVATE cunmf::cunmf)
add_test(NAME host COMMAND host)

if(TARGET cunmf::io)
  add_executable(keep keep.cpp)
  target_link_libraries(keep PRIVATE cunmf::io)
  add_test(NAME keep COMMAND keep ${CMAKE_CURRENT_SOURCE_DIR}/twelve-terms.csv twelve-terms)
endif()

# nvcc is needed for this example's own kernels, not for cunmf.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_executable(pipeline pipeline.cu)
  target_link_libraries(pipeline PRIVATE cunmf::cunmf)
  add_test(NAME pipeline COMMAND pipeline)
  set_tests_properties(pipeline PROPERTIES SKIP_RETURN_CODE 77)
endif()
