# How a dependency is found or fetched. Dependencies.cmake says which there are.
include(FetchContent)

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

# Unpacks a release and sets `source` to its folder. -DFETCHCONTENT_SOURCE_DIR_CUNMF_<NAME>=<folder>
# takes the place of the download.
function(cunmf_fetch name url sha256)
  message(STATUS "cunmf: building with ${url}")
  FetchContent_Declare(cunmf_${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(cunmf_${name})
  set(source ${cunmf_${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Makes the target cunmf_<name>, which has a package's headers and nothing of its library.
function(cunmf_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PACKAGE;LEAST;TARGET;URL;SHA256;FOLDER" "")
  cunmf_find(${arg_PACKAGE} ${arg_LEAST})
  if(found)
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
  set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)
  set(BUILD_SHARED_LIBS OFF)
  set(BUILD_TESTING OFF)
  foreach(setting IN LISTS ARGN)
    string(REPLACE "=" ";" setting ${setting})
    set(${setting})
  endforeach()
  FetchContent_Declare(${package} SYSTEM GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON
    FIND_PACKAGE_ARGS ${version} GLOBAL)
  FetchContent_MakeAvailable(${package})
endfunction()
