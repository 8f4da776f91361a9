# liblzf's own release has no package file, and distributions put its header in different places.
find_path(liblzf_INCLUDE_DIR lzf.h PATH_SUFFIXES liblzf)
find_library(liblzf_LIBRARY NAMES lzf liblzf)
include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(liblzf REQUIRED_VARS liblzf_LIBRARY liblzf_INCLUDE_DIR)
if(liblzf_FOUND AND NOT TARGET liblzf::liblzf)
  add_library(liblzf::liblzf UNKNOWN IMPORTED GLOBAL)
  set_target_properties(liblzf::liblzf PROPERTIES
    IMPORTED_LOCATION ${liblzf_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${liblzf_INCLUDE_DIR})
endif()
