// Writing files and folders whole or not at all. Failures are thrown as WriteError.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <cunmf/io.hpp>

namespace cunmf::io {

struct FileContent {
  std::string name;
  std::vector<std::string_view> pieces;
};

/// Refuses a folder that can be neither written to nor made. Leaves nothing behind.
void check_writable(const std::filesystem::path& folder);
void check_writable_file(const std::filesystem::path& path);

/// A pipe or a device is simply written to.
void replace_file(const std::filesystem::path& path, std::string_view content);

/// Puts `files` in a folder, and removes those that `replaced` names. At every moment, and after a
/// kill, the folder shows all of the old files or all of the new. Nothing else in it is touched.
/// `replaced` is called once no other writer is at work there, and may throw to refuse.
void replace_files(const std::filesystem::path& folder, const std::vector<FileContent>& files,
                   const std::function<std::vector<std::string>()>& replaced,
                   const Cancelled& cancelled = {});

/// Whether replace_files can change the files of a folder that exists.
bool supports_replacing(const std::filesystem::path& folder);

}  // namespace cunmf::io
