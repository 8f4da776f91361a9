# Turns on CUDA where it is wanted and nvcc is found, and sets CUNMF_HAS_CUDA.
set(CUNMF_HAS_CUDA OFF)
if(NOT CUNMF_CUDA)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "cunmf: no nvcc, so this build runs on the CPU only")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(use_default_architectures ON)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  message(WARNING "cunmf: the GPU needs CUDA 13 or later, so this build runs on the CPU only")
  return()
endif()

# Code for x.0 runs on every x.y, and the PTX on whatever else is newer. A parent project's own
# setting is left as it is.
set(default_architectures 75-real 80-real 90 100-real 120-real)
if(use_default_architectures AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CUDA_ARCHITECTURES ${default_architectures} CACHE STRING "CUDA architectures" FORCE)
elseif(use_default_architectures)
  set(CUNMF_CUDA_ARCHITECTURES ${default_architectures} CACHE STRING "cunmf's CUDA architectures")
endif()
if(CUNMF_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${CUNMF_CUDA_ARCHITECTURES})
endif()

find_package(CUDAToolkit REQUIRED)
set(CUNMF_HAS_CUDA ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

# For every target with CUDA code. The static runtime needs no NVIDIA library in order to load.
# CMake 3.25 knows no CUDA_STANDARD 20, hence the flag.
add_library(cunmf_cuda_settings INTERFACE)
target_compile_options(cunmf_cuda_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;-Xfatbin=-compress-all>")
target_link_libraries(cunmf_cuda_settings INTERFACE CUDA::cudart_static ${CMAKE_DL_LIBS})

# For a program that scripts/gpu-bundle packs beside its libraries. Unlike a RUNPATH, an RPATH also
# finds the libraries' own dependencies there.
function(cunmf_bundle_program target)
  target_link_options(${target} PRIVATE "LINKER:--disable-new-dtags")
  set_target_properties(${target} PROPERTIES BUILD_RPATH "$ORIGIN/../lib;${CUDAToolkit_LIBRARY_DIR}")
endfunction()
