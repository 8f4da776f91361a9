# How a dependency is found or fetched. Dependencies.cmake says which there are.
include(FetchContent)

set(CUNMF_SOURCES "" CACHE PATH
  "A folder of unpacked dependencies, which take the place of both the search and the download")

# Sets `given` if CUNMF_SOURCES has a folder of this name.
macro(cunmf_look_for_given name)
  set(given OFF)
  if(CUNMF_SOURCES AND IS_DIRECTORY ${CUNMF_SOURCES}/${name})
    set(given ON)
  endif()
endmacro()

# find_package for the least version or any later one. Many packages' own version files refuse
# another major version, so this asks for the one that was refused.
function(cunmf_find package least)
  set(hint ${${package}_DIR})  # a failed search forgets it
  find_package(${package} ${least} QUIET CONFIG GLOBAL)
  set(versions ${${package}_CONSIDERED_VERSIONS})
  foreach(version IN LISTS versions)
    if(NOT ${package}_FOUND AND version MATCHES "^[0-9.]+$" AND version VERSION_GREATER least)
      find_package(${package} ${version} QUIET CONFIG GLOBAL HINTS ${hint})
    endif()
  endforeach()
  set(found ${${package}_FOUND} PARENT_SCOPE)
endfunction()

# Sets `source` to the folder of an unpacked release.
function(cunmf_fetch name url sha256)
  cunmf_look_for_given(${name})
  if(given)
    set(source ${CUNMF_SOURCES}/${name} PARENT_SCOPE)
    return()
  endif()
  message(STATUS "cunmf: no ${name} is installed that will do, so this build uses ${url}")
  FetchContent_Declare(cunmf_${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(cunmf_${name})
  set(source ${cunmf_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# cunmf_find_library(<name> <target> <arguments of find_package>...): sets `found`, and then makes
# the target cunmf_<name>.
macro(cunmf_find_library name target)
  cunmf_look_for_given(${name})
  if(NOT given)
    find_package(${ARGN} QUIET GLOBAL)
  endif()
  set(found OFF)
  if(NOT given AND TARGET ${target})
    set(found ON)
    add_library(cunmf_${name} INTERFACE)
    target_link_libraries(cunmf_${name} INTERFACE ${target})
  endif()
endmacro()

# The same by a header and a library, where the package file is missing or broken.
function(cunmf_find_files name header library)
  cunmf_look_for_given(${name})
  set(found OFF PARENT_SCOPE)
  find_path(lib${library}_INCLUDE_DIR ${header} PATH_SUFFIXES lib${library})
  find_library(lib${library}_LIBRARY NAMES ${library} lib${library})
  if(NOT given AND lib${library}_INCLUDE_DIR AND lib${library}_LIBRARY)
    set(found ON PARENT_SCOPE)
    add_library(cunmf_${name} INTERFACE)
    target_include_directories(cunmf_${name} SYSTEM INTERFACE ${lib${library}_INCLUDE_DIR})
    target_link_libraries(cunmf_${name} INTERFACE ${lib${library}_LIBRARY})
  endif()
endfunction()

# Makes the target cunmf_<name> from C files in `source`, for a library too plain to need its own
# build system.
function(cunmf_compile_library name)
  list(TRANSFORM ARGN PREPEND ${source}/ OUTPUT_VARIABLE files)
  add_library(cunmf_${name} STATIC EXCLUDE_FROM_ALL ${files})
  target_include_directories(cunmf_${name} SYSTEM PUBLIC ${source})
  target_compile_options(cunmf_${name} PRIVATE -w)
endfunction()

# cunmf_add_project(<name> <target> [<option>=<value>...]): makes the target cunmf_<name> from the
# CMake project in `source`, as a static library that is not installed.
function(cunmf_add_project name target)
  cunmf_set_options(${ARGN})
  set(CMAKE_MESSAGE_LOG_LEVEL ERROR)
  add_subdirectory(${source} ${PROJECT_BINARY_DIR}/_deps/${name} EXCLUDE_FROM_ALL SYSTEM)
  target_compile_options(${target} PRIVATE -w)
  add_library(cunmf_${name} INTERFACE)
  target_link_libraries(cunmf_${name} INTERFACE ${target})
endfunction()

macro(cunmf_set_options)
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  foreach(setting BUILD_SHARED_LIBS=OFF BUILD_TESTING=OFF ${ARGN})
    string(REPLACE "=" ";" setting ${setting})
    set(${setting})
  endforeach()
endmacro()

# Makes the target cunmf_<name>, which has a package's headers and nothing of its library.
function(cunmf_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PACKAGE;LEAST;TARGET;URL;SHA256;FOLDER" "")
  cunmf_look_for_given(${name})
  if(NOT given)
    cunmf_find(${arg_PACKAGE} ${arg_LEAST})
  endif()
  if(found AND NOT given)
    get_target_property(folders ${arg_TARGET} INTERFACE_INCLUDE_DIRECTORIES)
  else()
    cunmf_fetch(${name} ${arg_URL} ${arg_SHA256})
    set(folders ${source}/${arg_FOLDER})
  endif()
  add_library(cunmf_${name} INTERFACE)
  target_include_directories(cunmf_${name} SYSTEM INTERFACE ${folders})
endfunction()

# cunmf_need(<name>...): makes each target cunmf_<name>, by the function cunmf_provide_<name>.
function(cunmf_need)
  foreach(name IN LISTS ARGN)
    if(NOT TARGET cunmf_${name})
      cmake_language(CALL cunmf_provide_${name})
    endif()
  endforeach()
endfunction()

# cunmf_dependency(<package> <least version> <git repository> <tag> [<option>=<value>...])
# For what only tests and benchmarks need. The options configure the fetched copy.
function(cunmf_dependency package version repository tag)
  cunmf_set_options(${ARGN})
  FetchContent_Declare(${package} SYSTEM GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON
    FIND_PACKAGE_ARGS ${version} GLOBAL)
  FetchContent_MakeAvailable(${package})
endfunction()
