# The shipped CUDA back end, compiled by the host compiler against the headers in include/.
find_package(Boost 1.65 QUIET COMPONENTS context)
find_path(CUNMF_THRUST_INCLUDE thrust/sort.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} /usr/local/cuda/include PATH_SUFFIXES cccl)
if(NOT TARGET Boost::context OR NOT CUNMF_THRUST_INCLUDE)
  message(WARNING "cunmf: the simulated device needs Boost.Context and Thrust's headers "
    "(libboost-context-dev, libthrust-dev), so the CUDA code will not be tested on it")
  return()
endif()

get_target_property(backend_sources cunmf_cuda CUNMF_PORTABLE_SOURCES)
set(sources ${backend_sources} ${gpu_test_sources} builtins_test.cpp simulated_test.cpp main.cpp
  card.cpp cublas.cpp machine.cpp memory.cpp nccl.cpp ptx.cpp streams.cpp threads.cpp)
set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)

add_executable(cunmf_simulated_tests ${sources})
target_include_directories(cunmf_simulated_tests BEFORE PRIVATE include .)
target_include_directories(cunmf_simulated_tests SYSTEM PRIVATE ${CUNMF_THRUST_INCLUDE})
# The last two keep Thrust from including the toolkit's own half and vector types.
target_compile_definitions(cunmf_simulated_tests PRIVATE
  CUNMF_SIMULATED THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP
  CCCL_DISABLE_FP16_SUPPORT _LIBCUDACXX___TUPLE_VECTOR_TYPES_H)
# CUDA code reads floats as float4. -O1 compiles much faster than -O3 and runs nearly as fast.
target_compile_options(cunmf_simulated_tests PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas)
set_source_files_properties(cublas.cpp ptx.cpp threads.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(${gpu_test_sources} builtins_test.cpp simulated_test.cpp PROPERTIES COMPILE_OPTIONS -O0)
# Thrust binds a reference to null on purpose.
set_property(SOURCE ../cuda/device_data_test.cu ${PROJECT_SOURCE_DIR}/src/cuda/algorithms.cu
  APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=null)
# These tests misalign vectors on purpose.
set_property(SOURCE simulated_test.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=alignment)
target_link_libraries(cunmf_simulated_tests PRIVATE
  cunmf_core cunmf_cases cunmf_settings Boost::context GTest::gtest fmt::fmt)
add_test(NAME simulated COMMAND cunmf_simulated_tests --gtest_brief=1 ${gpu_test_filter})
