cunmf_need(fmt eigen highway iconv)

# What the library, the readers, the command and Python each link in, since none of it is exported.
set(base core/cores.cpp core/excerpt.cpp core/fmt.cpp core/platform.cpp core/process_group.cpp)
add_library(cunmf_base STATIC ${base})
target_link_libraries(cunmf_base PUBLIC cunmf_settings cunmf_fmt
  PRIVATE cunmf_iconv OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
set_source_files_properties(core/platform.cpp PROPERTIES COMPILE_OPTIONS -Os)

# Everything but CUDA, so that the tests can link it to the simulated device as well.
set(kernels ${PROJECT_SOURCE_DIR}/kernels/cpu/kernels.cpp)
cunmf_sources(sources api/*.cpp survey/*.cpp solver/*.cpp solver/methods/*.cpp cpu/*.cpp
  reference/*.cpp core/*.cpp)
list(REMOVE_ITEM sources ${base})
add_library(cunmf_core OBJECT ${sources} ${kernels})
target_link_libraries(cunmf_core PUBLIC cunmf_base OpenMP::OpenMP_CXX
  PRIVATE cunmf_highway cunmf_eigen ${CMAKE_DL_LIBS})
set_source_files_properties(api/system.cpp PROPERTIES
  COMPILE_DEFINITIONS CUNMF_VERSION="${PROJECT_VERSION}")
# Without traps to preserve, the rules' selects vectorise. NaN and rounding keep their meaning.
# Functions that take vectors outside their instruction set are always inlined, so have no ABI.
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "-fno-trapping-math;-fno-math-errno;-ffp-contract=fast;-Wno-psabi")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # A prefetch for writing takes a line away from other cores ahead of time.
  set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS -mprfchw)
endif()

add_subdirectory(cuda)

# What lies above the blocking calls. The tests of back ends do without it.
cunmf_sources(sources model/*.cpp)
add_library(cunmf_model OBJECT ${sources})
target_link_libraries(cunmf_model PRIVATE cunmf_base)
set_source_files_properties(model/apply.cpp model/matching.cpp PROPERTIES
  COMPILE_OPTIONS -Os)  # bookkeeping around the solver

add_library(cunmf SHARED)
add_library(cunmf::cunmf ALIAS cunmf)
target_link_libraries(cunmf PRIVATE cunmf_model cunmf_core cunmf_cuda)
target_include_directories(cunmf PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(cunmf INTERFACE cxx_std_17)
set_target_properties(cunmf PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
