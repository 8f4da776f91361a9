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

function(cunmf_provide_zlib)
  cunmf_find_library(zlib ZLIB::ZLIB ZLIB)
  if(NOT found)
    cunmf_fetch(zlib https://github.com/madler/zlib/releases/download/v1.3.1/zlib-1.3.1.tar.gz
      9a93b2b7dfdac77ceba5a558a580e74667dd6fede4585b91eefb60f03b72df23)
    cunmf_compile_library(zlib adler32.c compress.c crc32.c deflate.c gzclose.c gzlib.c gzread.c
      gzwrite.c inffast.c inflate.c inftrees.c trees.c uncompr.c zutil.c)
    target_compile_definitions(cunmf_zlib PRIVATE HAVE_UNISTD_H)
    set_target_properties(cunmf_zlib PROPERTIES CUNMF_FETCHED_TO ${source})
  endif()
endfunction()

function(cunmf_provide_bzip2)
  cunmf_find_library(bzip2 BZip2::BZip2 BZip2)
  if(NOT found)
    cunmf_fetch(bzip2 https://sourceware.org/pub/bzip2/bzip2-1.0.8.tar.gz
      ab5a03176ee106d3f0fa90e381da478ddae405918153cca248e682cd0c4a2269)
    cunmf_compile_library(bzip2 blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c
      randtable.c)
  endif()
endfunction()

function(cunmf_provide_lzf)
  cunmf_find_files(lzf lzf.h lzf)
  if(NOT found)
    cunmf_fetch(lzf https://dist.schmorp.de/liblzf/liblzf-3.6.tar.gz
      9c5de01f7b9ccae40c3f619d26a7abec9986c06c36d260c179cedd04b89fb46a)
    cunmf_compile_library(lzf lzf_d.c)
  endif()
endfunction()

function(cunmf_provide_libzip)
  # Debian's package file fails unless three command-line tools are installed too.
  cunmf_find_files(libzip zip.h zip)
  if(found)
    return()
  endif()
  cunmf_need(zlib)
  get_target_property(zlib_source cunmf_zlib CUNMF_FETCHED_TO)
  if(zlib_source)  # what its find_package(ZLIB) would set
    set(ZLIB_INCLUDE_DIR ${zlib_source})
    set(ZLIB_LIBRARY z)
    add_library(ZLIB::ZLIB INTERFACE IMPORTED)
    target_link_libraries(ZLIB::ZLIB INTERFACE cunmf_zlib)
  endif()
  cunmf_fetch(libzip https://github.com/nih-at/libzip/releases/download/v1.11.3/libzip-1.11.3.tar.xz
    9509d878ba788271c8b5abca9cfde1720f075335686237b7e9a9e7210fe67c1b)
  # NumPy's archives are stored or deflated, and never encrypted.
  cunmf_add_project(libzip zip ENABLE_BZIP2=OFF ENABLE_LZMA=OFF ENABLE_ZSTD=OFF
    ENABLE_COMMONCRYPTO=OFF ENABLE_GNUTLS=OFF ENABLE_MBEDTLS=OFF ENABLE_OPENSSL=OFF
    BUILD_DOC=OFF BUILD_EXAMPLES=OFF BUILD_OSSFUZZ=OFF BUILD_REGRESS=OFF BUILD_TOOLS=OFF
    LIBZIP_DO_INSTALL=OFF)
endfunction()

function(cunmf_provide_hdf5)
  set(HDF5_PREFER_PARALLEL OFF)
  cunmf_find_library(hdf5 HDF5::HDF5 HDF5 1.10.5 COMPONENTS C)
  if(found)
    return()
  endif()
  cunmf_need(zlib)
  cunmf_fetch(hdf5 https://github.com/HDFGroup/hdf5/releases/download/hdf5_1.14.5/hdf5-1.14.5.tar.gz
    ec2e13c52e60f9a01491bb3158cb3778c985697131fc6a342262d32a26e58e44)
  # Naming zlib's header tells it that its parent brings zlib.
  cunmf_add_project(hdf5 hdf5-static H5_ZLIB_HEADER=zlib.h HDF5_ENABLE_SZIP_SUPPORT=OFF
    HDF5_BUILD_EXAMPLES=OFF HDF5_BUILD_HL_LIB=OFF HDF5_BUILD_TOOLS=OFF HDF5_BUILD_UTILS=OFF
    HDF5_ENABLE_EMBEDDED_LIBINFO=OFF HDF5_ENABLE_NONSTANDARD_FEATURES=OFF)
  target_link_libraries(hdf5-static PRIVATE cunmf_zlib)
  # Reading spends its time in zlib, and a first install spends it here.
  target_compile_options(hdf5-static PRIVATE -O1)
endfunction()

# The C library's, whose folder the compiler searches last. conda's environments put GNU libiconv's
# header before it, and that library is under the LGPL.
function(cunmf_provide_iconv)
  add_library(cunmf_iconv INTERFACE)
  foreach(folder IN LISTS CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    if(EXISTS ${folder}/iconv.h)
      set(header ${folder}/iconv.h)
    endif()
  endforeach()
  if(header)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/libc/iconv.h CONTENT "#include \"${header}\"\n")
    target_include_directories(cunmf_iconv INTERFACE ${PROJECT_BINARY_DIR}/libc)
  endif()
endfunction()
