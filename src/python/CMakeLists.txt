# The package is assembled in <build>/python/cunmf, so PYTHONPATH=<build>/python imports it.
if(NOT SKBUILD AND NOT DEFINED Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/cunmf)
cunmf_sources(bindings *.cpp)
# The stable ABI is used only where a wheel asks for it, with wheel.py-api.
nanobind_add_module(cunmf_python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN cunmf ${bindings})
if(CUNMF_CUDA)
  set(missed_cuda "${CUNMF_WHY_NO_CUDA}")
endif()
set_source_files_properties(module.cpp PROPERTIES COMPILE_DEFINITIONS
  "CUNMF_PYTHON_VERSION=\"${PROJECT_VERSION}\";CUNMF_MISSED_CUDA=\"${missed_cuda}\"")
cunmf_export_only(cunmf_python ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(cunmf_python PRIVATE cunmf cunmf_io cunmf_base)
set_target_properties(cunmf_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB sources CONFIGURE_DEPENDS cunmf/*.py cunmf/*.pyi cunmf/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
if(CUNMF_CLI)
  add_custom_command(TARGET cunmf_python POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:cunmf_cli> ${package}/cunmf)
endif()

# A wheel holds the extension, the library and the command side by side.
if(SKBUILD)
  set_target_properties(cunmf_python PROPERTIES INSTALL_RPATH $ORIGIN)
  get_target_property(rpath cunmf_cli INSTALL_RPATH)
  set_target_properties(cunmf_cli PROPERTIES INSTALL_RPATH "$ORIGIN;${rpath}")
  install(TARGETS cunmf_python cunmf_cli DESTINATION cunmf COMPONENT python)
  install(FILES $<TARGET_FILE:cunmf> DESTINATION cunmf RENAME $<TARGET_SONAME_FILE_NAME:cunmf>
    COMPONENT python)
endif()
