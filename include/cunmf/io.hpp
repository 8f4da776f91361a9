// Reading matrices, and keeping models in folders. Link cunmf::io.
#pragma once

#include <filesystem>
#include <functional>
#include <variant>

#include <cunmf/checkpoint.hpp>
#include <cunmf/dataset.hpp>
#include <cunmf/error.hpp>
#include <cunmf/export.hpp>
#include <cunmf/model.hpp>
#include <cunmf/read.hpp>
#include <cunmf/report.hpp>

namespace cunmf {

/// Asked between blocks of a write; true abandons it.
using Cancelled = std::function<bool()>;

/// Replaces an earlier result whole or not at all, and never a file that is not part of one.
/// Throws WriteError.
template <class T>
CUNMF_API void save(const Model<T>& model, const std::filesystem::path& folder,
                    const Cancelled& cancelled = {});

/// Opens a folder that C++, Python or the command wrote, in either precision.
template <class T>
CUNMF_API Model<T> load(const std::filesystem::path& folder);

/// The same, in the precision that it was saved in.
CUNMF_API std::variant<Model<float>, Model<double>> load(const std::filesystem::path& folder);

}  // namespace cunmf
