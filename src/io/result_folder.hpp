// The folder that holds a result, as docs/formats.md describes it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <cunmf/io.hpp>

namespace cunmf::io {

inline constexpr int result_format = 1;

/// Throws the WriteError that save() would, as far as that can be known beforehand.
void check_destination(const std::filesystem::path& folder);

/// Whether a path has the name of a result's file, beside a fit.json.
bool is_result_file(const std::filesystem::path& path);

/// The JSON of `cunmf fit --trace`.
std::string trace_json(double initial_loss, const std::vector<TraceStep>& steps);

}  // namespace cunmf::io
