# `cmake --install` gives the headers, the libraries and a package for find_package.
include(CMakePackageConfigHelpers)

set(libraries cunmf)
if(CUNMF_IO)
  list(APPEND libraries cunmf_io_shared)
endif()
foreach(library IN LISTS libraries)
  cunmf_export_only(${library} ${CMAKE_CURRENT_LIST_DIR}/exports.map)
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cunmf)
install(TARGETS ${libraries} EXPORT cunmfTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/cunmf TYPE INCLUDE)

# The libraries are shared and their dependencies are private, so the targets are the whole package.
install(EXPORT cunmfTargets FILE cunmfConfig.cmake NAMESPACE cunmf:: DESTINATION ${package_dir})
write_basic_package_version_file(cunmfConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cunmfConfigVersion.cmake DESTINATION ${package_dir})
