cmake_minimum_required(VERSION 3.25)
project(cunmf VERSION 0.1.0 DESCRIPTION "Non-negative matrix factorization on GPU and CPU" LANGUAGES CXX)

option(CUNMF_CUDA "Build the CUDA back end where nvcc is found" ON)
option(CUNMF_CLI "Build the cunmf command" ${PROJECT_IS_TOP_LEVEL})
option(CUNMF_PYTHON "Build the Python extension" OFF)
option(CUNMF_TESTS "Build the tests" OFF)
option(CUNMF_BENCHMARKS "Build the benchmarks" OFF)
option(CUNMF_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
if(CUNMF_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
