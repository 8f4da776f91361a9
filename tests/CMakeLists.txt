cunmf_dependency(GTest 1.12 https://github.com/google/googletest.git v1.14.0 INSTALL_GTEST=OFF)
add_subdirectory(cases)
add_subdirectory(fuzz)
add_subdirectory(io)
