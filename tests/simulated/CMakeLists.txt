# The shipped CUDA back end, compiled by the host compiler against the headers in include/.
find_package(Boost 1.70 QUIET CONFIG COMPONENTS context)
find_path(CUNMF_THRUST_INCLUDE thrust/sort.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} /usr/local/cuda/include PATH_SUFFIXES cccl)
if(NOT TARGET Boost::context OR NOT CUNMF_THRUST_INCLUDE)
  message(WARNING "cunmf: the simulated device needs Boost.Context and Thrust's headers "
    "(libboost-context-dev, libthrust-dev), so the CUDA code will not be tested on it")
  return()
endif()

get_target_property(backend_sources cunmf_cuda CUNMF_PORTABLE_SOURCES)
set(runtime_sources card.cpp cublas.cpp failures.cpp machine.cpp memory.cpp nccl.cpp streams.cpp)
set(execution_sources order.cpp threads.cpp watch.cpp)
include(KernelOptions.cmake)
if(watch_options)
  list(APPEND execution_sources
    caches.cpp happens_before.cpp instrumentation.cpp races.cpp traffic.cpp)
endif()
set(test_sources ${gpu_test_sources} failures_test.cpp simulated_test.cpp builtins_test.cpp)
set_source_files_properties(${backend_sources} ${test_sources} PROPERTIES LANGUAGE CXX)

add_library(cunmf_simulated OBJECT ${backend_sources} ${runtime_sources} ${execution_sources})
target_include_directories(cunmf_simulated BEFORE PUBLIC include .)
target_include_directories(cunmf_simulated SYSTEM PUBLIC ${CUNMF_THRUST_INCLUDE})
# The last two keep Thrust from including the toolkit's own half and vector types.
target_compile_definitions(cunmf_simulated PUBLIC
  CUNMF_SIMULATED THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP
  CCCL_DISABLE_FP16_SUPPORT _LIBCUDACXX___TUPLE_VECTOR_TYPES_H)
# CUDA code reads floats as float4. -O1 compiles much faster than -O3 and runs nearly as fast.
target_compile_options(cunmf_simulated PRIVATE -O1 PUBLIC -fno-strict-aliasing -Wno-unknown-pragmas)
target_link_libraries(cunmf_simulated PUBLIC cunmf_core Boost::context)
set_source_files_properties(cublas.cpp threads.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(watch_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
# Thrust binds a reference to null on purpose.
set_property(SOURCE ../cuda/device_data_test.cu ${PROJECT_SOURCE_DIR}/src/cuda/algorithms.cu
  APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=null)
# These tests misalign vectors on purpose.
set_property(SOURCE simulated_test.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=alignment)

set(kernel_sources ${backend_sources})
list(FILTER kernel_sources INCLUDE REGEX "\\.cu$")
set_property(SOURCE ${kernel_sources} watch_test.cpp
  APPEND PROPERTY COMPILE_OPTIONS ${watch_options} ${fusing_options})

# The linker keeps the first copy of an inline function, which must be the one that the kernels'
# options made. So the tests are objects too, and come second.
add_library(cunmf_simulated_cases OBJECT ${test_sources} watch_test.cpp main.cpp)
target_compile_options(cunmf_simulated_cases PRIVATE -O0)
target_link_libraries(cunmf_simulated_cases PUBLIC cunmf_simulated cunmf_cases GTest::gtest)
add_executable(cunmf_simulated_tests)
target_link_libraries(cunmf_simulated_tests PRIVATE cunmf_simulated cunmf_simulated_cases cunmf_cases
  cunmf_core)
add_test(NAME simulated COMMAND cunmf_simulated_tests --gtest_brief=1 ${gpu_test_filter})
set_tests_properties(simulated PROPERTIES COST 2)  # the longest start first
if(watch_options)
  # Every kind of half step, and whole fits. All the tests, or 132 multiprocessors, take minutes.
  add_test(NAME simulated_races COMMAND cunmf_simulated_tests --gtest_brief=1
    --gtest_filter=Seam/0.*:*ARestartIsTheSameAloneAndInABatch/cuda)
  set_tests_properties(simulated_races PROPERTIES FAIL_REGULAR_EXPRESSION " 0 tests"
    ENVIRONMENT "CUNMF_SIMULATED_RACES=1;CUNMF_SIMULATED_CARD=hopper:3")
endif()

if(CUNMF_BENCHMARKS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/bench/simulated ${PROJECT_BINARY_DIR}/bench/simulated)
endif()
