// A model as one page for a browser. Link cunmf::io.
#pragma once

#include <filesystem>
#include <vector>

#include <cunmf/export.hpp>
#include <cunmf/model.hpp>
#include <cunmf/topics.hpp>

namespace cunmf {

/// Writes HTML with no script and no outside resource, whose size does not depend on the number of
/// documents. `coherence` is empty, or is that of `topics`. Throws WriteError.
template <class T>
CUNMF_API void save_report(const Model<T>& model, const std::vector<Topic>& topics,
                           const std::filesystem::path& file,
                           const std::vector<double>& coherence = {});

}  // namespace cunmf
