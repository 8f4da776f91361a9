// The folder that holds a result, as docs/formats.md describes it.
#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

#include "io/output.hpp"
#include "io/read.hpp"
#include "io/terms.hpp"

namespace cunmf::io {

inline constexpr int result_format = 1;

/// What is kept beside the factors and their Report.
struct Context {
  std::string command = "fit";  ///< or "transform"
  std::string input;            ///< as the user named it
  Options options;              ///< without the callbacks, stream and allocator
  Documents documents = Documents::rows;
  Labels row_labels;
  Labels column_labels;
  std::vector<double> idf;        ///< the terms' weights if V was tf-idf; otherwise empty
  std::vector<double> stability;  ///< of each component if it is a consensus; otherwise empty
  double outlier_threshold = 0;   ///< of that consensus
};

template <class T>
struct Saved : Context {
  Result<T> result;
};

using AnySaved = std::variant<Saved<float>, Saved<double>>;

/// Throws the WriteError that save() would, as far as that can be known beforehand.
void check_destination(const std::filesystem::path& folder);

/// Whether a path has the name of a result's file, beside a fit.json.
bool is_result_file(const std::filesystem::path& path);

/// Replaces an earlier result whole or not at all, and never a file that is not part of one.
template <class T>
void save(const std::filesystem::path& folder, const Saved<T>& saved,
          const Cancelled& cancelled = {});

/// In the precision that it was saved in. Throws InvalidInput.
AnySaved load(const std::filesystem::path& folder);

/// The JSON of `cunmf fit --trace`.
std::string trace_json(double initial_loss, const std::vector<TraceStep>& steps);

}  // namespace cunmf::io
