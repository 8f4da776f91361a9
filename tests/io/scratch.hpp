#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include <cunmf/error.hpp>

namespace cunmf::io {

/// A test with a folder of its own.
class Scratch : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "cunmf-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    root = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(root); }

  std::filesystem::path write(const std::string& name, std::string_view content) const {
    std::filesystem::path path = root / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << content;
    return path;
  }

  static std::string content(const std::filesystem::path& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::filesystem::path root;
};

/// Passes if the action throws an Expected whose message contains `part`.
template <class Expected = InvalidInput, class Action>
testing::AssertionResult refuses(Action action, std::string_view part) {
  try {
    action();
  } catch (const Expected& error) {
    return testing::AssertionResult(std::string_view(error.what()).find(part) != std::string::npos)
           << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace cunmf::io
