# Turns on CUDA where it is wanted and can be had. Sets CUNMF_HAS_CUDA, or else CUNMF_WHY_NO_CUDA,
# which `cunmf info` prints.
set(CUNMF_HAS_CUDA OFF)
if(NOT CUNMF_CUDA)
  set(CUNMF_WHY_NO_CUDA "it was built with CUNMF_CUDA=OFF")
  return()
endif()

macro(cunmf_go_without_cuda why)
  set(CUNMF_WHY_NO_CUDA "${why}")
  if(CUNMF_CUDA STREQUAL REQUIRED)
    message(FATAL_ERROR "cunmf: CUDA is required, but ${why}")
  endif()
  set(notice "cunmf: this build runs on the CPU only: ${why}")
  message(WARNING "${notice}. -DCUNMF_CUDA=OFF says that this is meant.")
  if(SKBUILD)  # pip shows nothing of a build that succeeds
    execute_process(COMMAND ${CMAKE_COMMAND} -E echo "\n${notice}" OUTPUT_FILE /dev/tty ERROR_QUIET)
  endif()
  return()
endmacro()

if(NOT CMAKE_CUDA_COMPILER_LOADED)
  if(CMAKE_CUDA_COMPILER)
    set(nvcc ${CMAKE_CUDA_COMPILER})
  elseif(DEFINED ENV{CUDACXX})
    set(nvcc $ENV{CUDACXX})
  else()
    find_program(nvcc nvcc NO_CACHE PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
  endif()
  execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(NOT banner MATCHES "release ([0-9]+\\.[0-9]+)")
    cunmf_go_without_cuda("the build found no nvcc (put it on PATH, or set CUDACXX)")
  endif()
  set(release ${CMAKE_MATCH_1})
  if(release VERSION_LESS 12)
    cunmf_go_without_cuda("it needs CUDA 12.0 or later, and ${nvcc} is ${release}")
  endif()
  if(NOT CMAKE_CUDA_COMPILER)
    # A failure is not kept, so that the next run sees a mended toolkit.
    unset(CMAKE_CUDA_COMPILER CACHE)
    set(ENV{CUDACXX} ${nvcc})
    include(CheckLanguage)
    check_language(CUDA)
  endif()
  if(NOT CMAKE_CUDA_COMPILER)
    cunmf_go_without_cuda("${nvcc}, of CUDA ${release}, could not build a trial program \
(if g++ is too new for it, set CUDAHOSTCXX to an older one)")
  endif()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(use_default_architectures ON)
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)  # a parent project's
  cunmf_go_without_cuda("it needs CUDA 12.0 or later, and got ${CMAKE_CUDA_COMPILER_VERSION}")
endif()

# Code for x.0 runs on every x.y, and the PTX on whatever else is newer. A parent project's own
# setting is left as it is.
set(default_architectures 75-real 80-real 90)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
  list(PREPEND default_architectures 70-real)
endif()
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND default_architectures 100-real 120-real)
endif()
if(use_default_architectures AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_CUDA_ARCHITECTURES ${default_architectures} CACHE STRING "CUDA architectures" FORCE)
elseif(use_default_architectures)
  set(CUNMF_CUDA_ARCHITECTURES ${default_architectures} CACHE STRING "cunmf's CUDA architectures")
endif()
if(CUNMF_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${CUNMF_CUDA_ARCHITECTURES})
endif()

find_package(CUDAToolkit REQUIRED)
find_path(cublas_headers cublas_v2.h HINTS ${CUDAToolkit_INCLUDE_DIRS} NO_CACHE)
if(NOT cublas_headers)
  cunmf_go_without_cuda("the toolkit of ${CMAKE_CUDA_COMPILER} lacks cuBLAS's headers")
endif()
set(CUNMF_HAS_CUDA ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

# For every target with CUDA code. The static runtime needs no NVIDIA library in order to load.
# CMake 3.25 knows no CUDA_STANDARD 20, hence the flag.
add_library(cunmf_cuda_settings INTERFACE)
target_compile_options(cunmf_cuda_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;-Xfatbin=-compress-all;-Wno-deprecated-gpu-targets>")
target_include_directories(cunmf_cuda_settings SYSTEM INTERFACE ${cublas_headers})
target_link_libraries(cunmf_cuda_settings INTERFACE CUDA::cudart_static ${CMAKE_DL_LIBS})

# For a program that scripts/gpu-bundle packs beside its libraries. Unlike a RUNPATH, an RPATH also
# finds the libraries' own dependencies there.
function(cunmf_bundle_program target)
  target_link_options(${target} PRIVATE "LINKER:--disable-new-dtags")
  set_target_properties(${target} PROPERTIES BUILD_RPATH "$ORIGIN/../lib;${CUDAToolkit_LIBRARY_DIR}")
endfunction()
