// The folder that holds a result, as docs/results.md describes it.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <cunmf/io.hpp>

namespace cunmf::io {

inline constexpr int result_format = 1;
inline constexpr std::array<const char*, 6> result_files = {
    "W.npy", "H.npy", "fit.json", "labels.json", "idf.npy", "document_lengths.npy"};

struct OpenedResult {
  std::variant<Model<float>, Model<double>> model;
  std::string manifest;  ///< the text of its fit.json
};

/// All of one result, even while writers replace it.
OpenedResult open_result(const std::filesystem::path& folder);

/// Throws the WriteError that save() would, as far as that can be known beforehand.
void check_destination(const std::filesystem::path& folder);

/// Refuses a file that cannot be written, or is one of `inputs` or part of any result. The message
/// asks for another file for `purpose`.
void check_output_file(const std::filesystem::path& file, const std::vector<std::string>& inputs,
                       std::string_view purpose);

/// Refuses a model whose factors, labels and weights do not go together.
template <class T>
void check_sizes(const Model<T>& model);

/// The JSON of `cunmf fit --trace`.
std::string trace_json(double initial_loss, const std::vector<TraceStep>& steps);

}  // namespace cunmf::io
