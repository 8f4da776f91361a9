#pragma once

#include <filesystem>

namespace cunmf::io {

/// Whether save_report wrote this file.
bool is_report(const std::filesystem::path& file);

}  // namespace cunmf::io
