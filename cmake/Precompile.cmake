# The standard headers are a third of most files' time, so the larger targets parse them once.
# ccache does not keep what is compiled that way, so a build with a launcher goes without.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  return()
endif()

function(cunmf_precompile target)
  if(NOT TARGET ${target})
    return()
  endif()
  foreach(header ${ARGN} algorithm atomic chrono cmath filesystem functional map memory numeric
      optional span string variant vector)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()

  # The compiler would refuse the header for a file with options of its own.
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${folder} NORMALIZE)
    get_source_file_property(options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    if(options)
      set_source_files_properties(${source} TARGET_DIRECTORY ${target}
        PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()

foreach(target core model io cli)
  cunmf_precompile(cunmf_${target} fmt/core.h)
endforeach()
cunmf_precompile(cunmf_python nanobind/nanobind.h nanobind/ndarray.h fmt/core.h)
foreach(target cunmf_cases cunmf_tests cunmf_gpu_tests cunmf_simulated_cases io_tests)
  cunmf_precompile(${target} gtest/gtest.h)
endforeach()
