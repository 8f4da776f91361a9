list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_SOURCE_DIR}/cmake)
find_package(ZLIB REQUIRED)
find_package(BZip2)
find_package(Threads REQUIRED)
cunmf_dependency(FastFloat 3.9 https://github.com/fastfloat/fast_float.git v6.1.6)
cunmf_dependency(nlohmann_json 3.11 https://github.com/nlohmann/json.git v3.11.3)
cunmf_dependency(libzip 1.7 https://github.com/nih-at/libzip.git v1.10.1
  BUILD_TOOLS=OFF BUILD_REGRESS=OFF BUILD_OSSFUZZ=OFF BUILD_EXAMPLES=OFF BUILD_DOC=OFF
  LIBZIP_DO_INSTALL=OFF)

# FindHDF5 tests the library with a C compiler.
enable_language(C)
find_package(HDF5 1.10.5 COMPONENTS C)
find_package(liblzf QUIET)

cunmf_sources(sources *.cpp)
if(NOT HDF5_FOUND)
  message(STATUS "Without HDF5, .h5ad and .h5 files cannot be read; install libhdf5-dev")
  list(FILTER sources EXCLUDE REGEX "hdf5[a-z_]*\\.cpp$")
endif()
add_library(cunmf_io STATIC ${sources}
  ../core/excerpt.cpp)  # the library does not export it
set_source_files_properties(result_folder.cpp PROPERTIES COMPILE_OPTIONS -Os)  # mostly JSON's templates
target_link_libraries(cunmf_io PUBLIC cunmf_settings PRIVATE
  fmt::fmt FastFloat::fast_float nlohmann_json::nlohmann_json ZLIB::ZLIB libzip::zip
  OpenMP::OpenMP_CXX Threads::Threads)
if(BZIP2_FOUND)
  target_compile_definitions(cunmf_io PUBLIC CUNMF_HAVE_BZIP2)
  target_link_libraries(cunmf_io PRIVATE BZip2::BZip2)
endif()
if(HDF5_FOUND)
  # An interface target, so that the fuzzer can write files with the same library.
  add_library(cunmf_hdf5 INTERFACE)
  target_link_libraries(cunmf_hdf5 INTERFACE HDF5::HDF5)
  target_compile_definitions(cunmf_io PUBLIC CUNMF_HAVE_HDF5)
  target_link_libraries(cunmf_io PRIVATE cunmf_hdf5)
  if(liblzf_FOUND)
    target_compile_definitions(cunmf_io PRIVATE CUNMF_HAVE_LZF)
    target_link_libraries(cunmf_io PRIVATE liblzf::liblzf)
  endif()
endif()

# The command, Python and the tests link the above, for its private parts. Users get this, which
# keeps the readers' dependencies to itself.
if(CUNMF_IO)
  add_library(cunmf_io_shared SHARED $<TARGET_OBJECTS:cunmf_io>)
  add_library(cunmf::io ALIAS cunmf_io_shared)
  target_link_libraries(cunmf_io_shared PUBLIC cunmf PRIVATE cunmf_io)
  get_target_property(soversion cunmf SOVERSION)
  set_target_properties(cunmf_io_shared PROPERTIES OUTPUT_NAME cunmf_io EXPORT_NAME io
    VERSION ${PROJECT_VERSION} SOVERSION ${soversion} INSTALL_RPATH $ORIGIN)
endif()
