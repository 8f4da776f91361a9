#pragma once

#include <variant>

#include "cli/commands.hpp"

namespace cunmf::cli {

using AnyDataset = std::variant<Dataset<float>, Dataset<double>>;

/// In float, or in double where float is not enough. All processes must find the same.
AnyDataset read_input(const Arguments& arguments, const Options& options, Precision precision,
                      Processes& processes, Share share);

}  // namespace cunmf::cli
