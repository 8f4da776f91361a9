cunmf_dependency(CLI11 2.1 https://github.com/CLIUtils/CLI11.git v2.4.2)

add_executable(cunmf_cli console.cpp fit.cpp main.cpp show.cpp)
target_link_libraries(cunmf_cli PRIVATE cunmf cunmf_io cunmf_settings CLI11::CLI11 fmt::fmt)
target_compile_definitions(cunmf_cli PRIVATE CUNMF_VERSION="${PROJECT_VERSION}")
# Parsing flags is no place for speed, and optimising CLI11 takes most of this target's build.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(cunmf_cli PROPERTIES OUTPUT_NAME cunmf INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS cunmf_cli)
