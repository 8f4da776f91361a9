# How sources with kernels are compiled for the simulated device. Sets watch_options and
# fusing_options, each of which is empty where this build or processor cannot have it.
set(watch_options "")
set(fusing_options "")
if(CUNMF_SANITIZE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  return()
endif()

# Only to compile: instrumentation.cpp takes the place of the sanitizer's runtime. Inlining
# keeps locals out of memory, where each use would cost a call.
set(watch_options -fsanitize=thread --param=tsan-instrument-func-entry-exit=0
  -finline-small-functions)
set_property(SOURCE watch.cpp APPEND PROPERTY COMPILE_DEFINITIONS SIMULATED_WATCHABLE)

# nvcc turns a * b + c into one operation with one rounding. GCC does at -O1 only if asked.
set(fusing_options -ffp-contract=fast -fexpensive-optimizations)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_CROSSCOMPILING)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"fma\"); }" CUNMF_HOST_HAS_FMA)
  if(CUNMF_HOST_HAS_FMA)
    list(APPEND fusing_options -mfma)
  endif()
endif()
