# `cmake --install` gives the headers, the library and a package for find_package.
include(CMakePackageConfigHelpers)

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(cunmf PRIVATE LINKER:--version-script=${exports})
set_property(TARGET cunmf APPEND PROPERTY LINK_DEPENDS ${exports})

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/cunmf)
install(TARGETS cunmf EXPORT cunmfTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/cunmf TYPE INCLUDE)

# The library is shared and its dependencies are private, so the targets are the whole package.
install(EXPORT cunmfTargets FILE cunmfConfig.cmake NAMESPACE cunmf:: DESTINATION ${package_dir})
write_basic_package_version_file(cunmfConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/cunmfConfigVersion.cmake DESTINATION ${package_dir})
