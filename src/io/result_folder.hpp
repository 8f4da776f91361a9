// The folder that holds a result, as docs/results.md describes it.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include <cunmf/io.hpp>

namespace cunmf::io {

inline constexpr int result_format = 1;
inline constexpr std::array<const char*, 5> result_files = {"W.npy", "H.npy", "fit.json",
                                                            "labels.json", "idf.npy"};

struct OpenedResult {
  std::variant<Model<float>, Model<double>> model;
  std::string manifest;  ///< the text of its fit.json
};

/// All of one result, even while writers replace it.
OpenedResult open_result(const std::filesystem::path& folder);

/// Throws the WriteError that save() would, as far as that can be known beforehand.
void check_destination(const std::filesystem::path& folder);

/// Whether a path leads to the name of a result's file, beside a fit.json.
bool is_result_file(const std::filesystem::path& path);

/// The JSON of `cunmf fit --trace`.
std::string trace_json(double initial_loss, const std::vector<TraceStep>& steps);

}  // namespace cunmf::io
