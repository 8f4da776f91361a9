#include <gtest/gtest.h>

#include <iostream>
#include <string_view>

#include <cunmf/system.hpp>

// --describe-gpu names the GPU that the tests would use, or fails with the reason there is none.
int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc < 2 || std::string_view(argv[1]) != "--describe-gpu") return RUN_ALL_TESTS();
  const cunmf::SystemInfo info = cunmf::system_info();
  std::cout << (info.gpus.empty() ? info.no_gpu_reason : info.gpus.front().name) << '\n';
  return info.gpus.empty() ? 1 : 0;
}
