# Each dependency is an installed package where there is one, and otherwise a pinned release.
include(FetchContent)

# cunmf_dependency(<package> <least version> <git repository> <tag> [<option>=<value>...])
# The options configure the fetched copy.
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

cunmf_dependency(fmt 9 https://github.com/fmtlib/fmt.git 10.2.1 FMT_INSTALL=OFF)
cunmf_dependency(Eigen3 3.4 https://gitlab.com/libeigen/eigen.git 3.4.0 EIGEN_BUILD_DOC=OFF)
cunmf_dependency(hwy 1.0.3 https://github.com/google/highway.git 1.0.7
  HWY_ENABLE_CONTRIB=OFF HWY_ENABLE_EXAMPLES=OFF HWY_ENABLE_TESTS=OFF HWY_ENABLE_INSTALL=OFF)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)
