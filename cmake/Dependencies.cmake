# Each dependency is an installed package where one is new enough, and otherwise a pinned release.
# The pins are the releases of Debian 13, from whose sources scripts/build-wheel builds.
include(${CMAKE_CURRENT_LIST_DIR}/Fetch.cmake)

find_package(OpenMP REQUIRED COMPONENTS CXX)

function(cunmf_provide_fmt)
  cunmf_headers(fmt PACKAGE fmt LEAST 9 TARGET fmt::fmt-header-only FOLDER include
    URL https://github.com/fmtlib/fmt/archive/refs/tags/10.1.1.tar.gz
    SHA256 78b8c0a72b1c35e4443a7e308df52498252d1cefc2b08c9a97bc9ee6cfe61f8b)
  # Without it, fmt 12's core.h has no fmt::format.
  target_compile_definitions(cunmf_fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endfunction()

function(cunmf_provide_eigen)
  cunmf_headers(eigen PACKAGE Eigen3 LEAST 3.4 TARGET Eigen3::Eigen FOLDER .
    URL https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.bz2
    SHA256 b4c198460eba6f28d34894e3a5710998818515104d6e74e5cc331ce31e46e626)
  target_compile_definitions(cunmf_eigen INTERFACE EIGEN_DONT_PARALLELIZE EIGEN_MPL2_ONLY)
endfunction()

function(cunmf_provide_highway)
  cunmf_headers(highway PACKAGE hwy LEAST 1.0.3 TARGET hwy::hwy FOLDER .
    URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
    SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
endfunction()

function(cunmf_provide_cli11)
  cunmf_headers(cli11 PACKAGE CLI11 LEAST 2.1 TARGET CLI11::CLI11 FOLDER include
    URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.4.1.tar.gz
    SHA256 73b7ec52261ce8fe980a29df6b4ceb66243bb0b779451dbd3d014cfec9fdbb58)
endfunction()

function(cunmf_provide_fast_float)
  cunmf_headers(fast_float PACKAGE FastFloat LEAST 3.9 TARGET FastFloat::fast_float FOLDER include
    URL https://github.com/fastfloat/fast_float/archive/refs/tags/v8.0.0.tar.gz
    SHA256 f312f2dc34c61e665f4b132c0307d6f70ad9420185fa831911bc24408acf625d)
endfunction()

function(cunmf_provide_json)
  cunmf_headers(json PACKAGE nlohmann_json LEAST 3.11 TARGET nlohmann_json::nlohmann_json
    FOLDER include URL https://github.com/nlohmann/json/archive/refs/tags/v3.11.3.tar.gz
    SHA256 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
endfunction()
