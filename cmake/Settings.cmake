# How our own targets are compiled. Nothing here reaches a consumer.
include(GNUInstallDirs)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)  # for dependencies in a user's own prefix
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

add_library(cunmf_settings INTERFACE)
target_compile_features(cunmf_settings INTERFACE cxx_std_20)
target_include_directories(cunmf_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_compile_options(cunmf_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
if(CUNMF_SANITIZE)
  set(CMAKE_CXX_FLAGS_SANITIZE "-Og -g1")  # the quickest to compile and run, taken together
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(cunmf_settings INTERFACE ${sanitizers} -fno-omit-frame-pointer)
  target_link_options(cunmf_settings INTERFACE ${sanitizers})
endif()

# cunmf_sources(<variable> <pattern>...): the files of the calling folder that match.
macro(cunmf_sources variable)
  file(GLOB ${variable} CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
endmacro()

function(cunmf_export_only target map)
  set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS LINKER:--version-script=${map})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${map})
endfunction()
