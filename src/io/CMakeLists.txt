find_package(Threads REQUIRED)
cunmf_need(fast_float json zlib bzip2 libzip)

cunmf_sources(sources *.cpp)
if(NOT CUNMF_HDF5)
  list(FILTER sources EXCLUDE REGEX "hdf5[a-z_]*\\.cpp$")
endif()
add_library(cunmf_io STATIC ${sources})
set_source_files_properties(result_folder.cpp PROPERTIES COMPILE_OPTIONS -Os)  # mostly JSON's templates
target_link_libraries(cunmf_io PUBLIC cunmf_base PRIVATE
  cunmf_fast_float cunmf_json cunmf_zlib cunmf_bzip2 cunmf_libzip cunmf_iconv Threads::Threads)
if(CUNMF_HDF5)
  cunmf_need(hdf5 lzf)
  target_compile_definitions(cunmf_io PUBLIC CUNMF_HAVE_HDF5)
  target_link_libraries(cunmf_io PRIVATE cunmf_hdf5 cunmf_lzf)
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
