cunmf_dependency(CLI11 2.1 https://github.com/CLIUtils/CLI11.git v2.4.2)

cunmf_sources(sources *.cpp)
list(FILTER sources EXCLUDE REGEX mpi_world)
add_executable(cunmf_cli ${sources}
  ../core/process_group.cpp)  # the library does not export it
target_link_libraries(cunmf_cli PRIVATE cunmf cunmf_io cunmf_settings CLI11::CLI11 fmt::fmt
  ${CMAKE_DL_LIBS})
target_compile_definitions(cunmf_cli PRIVATE CUNMF_VERSION="${PROJECT_VERSION}")
# Parsing flags is no place for speed, and optimising CLI11 takes most of this target's build.
cunmf_sources(parsers main.cpp *flags.cpp)
set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(fit.cpp PROPERTIES COMPILE_OPTIONS -Os)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(cunmf_cli PROPERTIES OUTPUT_NAME cunmf INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS cunmf_cli)

# Only this module links MPI. The command loads it from beside the library, under a launcher only.
set(mpi_module cunmf_mpi-${PROJECT_VERSION})
set_source_files_properties(processes.cpp PROPERTIES
  COMPILE_DEFINITIONS CUNMF_MPI_MODULE="lib${mpi_module}${CMAKE_SHARED_MODULE_SUFFIX}")
option(CUNMF_MPI "Let the command run under mpirun, where MPI is found" ON)
if(CUNMF_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 COMPONENTS CXX)
endif()
if(CUNMF_MPI AND MPI_CXX_FOUND)
  add_library(cunmf_mpi MODULE mpi_world.cpp)
  target_link_libraries(cunmf_mpi PRIVATE cunmf_settings MPI::MPI_CXX)
  set_target_properties(cunmf_mpi PROPERTIES OUTPUT_NAME ${mpi_module}
    LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:cunmf> INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(cunmf_cli cunmf_mpi)
  install(TARGETS cunmf_mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  if(SKBUILD)
    install(TARGETS cunmf_mpi DESTINATION cunmf COMPONENT python)
  endif()
endif()
