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

/// Through links of either kind, and whether or not they exist yet.
bool are_same(const std::filesystem::path& one, const std::filesystem::path& other);

/// Refuses a folder that can be neither written to nor made. Leaves nothing behind.
void check_writable(const std::filesystem::path& folder);
void check_writable_file(const std::filesystem::path& path);

/// Refuses a file that exists where nothing can be renamed, as on an object store. There, new files
/// are written in place, so a kill can leave a part of one, and none is ever replaced.
void check_replaceable(const std::filesystem::path& file);

/// A pipe or a device is simply written to.
void replace_file(const std::filesystem::path& path, std::string_view content);

/// Puts `files` in a folder, and removes those that `replaced` names, if they are there. Nothing
/// else in it is touched. At every moment, after a kill, and beside other writers, current_file()
/// finds all of the old files or all of the new, and the folder itself never shows some of each.
/// `replaced` may be called more than once, and may throw to refuse.
void replace_files(const std::filesystem::path& folder, const std::vector<FileContent>& files,
                   const std::function<std::vector<std::string>()>& replaced,
                   const Cancelled& cancelled = {});

/// Where a file of replace_files is. That is folder / name, unless its writer is not yet done.
std::filesystem::path current_file(const std::filesystem::path& folder, std::string_view name);

/// Puts in place the files of a writer that is not yet done, or was killed.
void finish_replacing(const std::filesystem::path& folder);

}  // namespace cunmf::io
