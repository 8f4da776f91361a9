// One reader for each format. read() chooses among them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <cunmf/read.hpp>

#include "io/labels.hpp"
#include "io/source.hpp"

namespace cunmf::io {

/// The files that read() opens for this path: itself or a 10x folder's, with any labels beside it.
std::vector<std::filesystem::path> files_read_for(const std::filesystem::path& path);

template <class T>
Dataset<T> read_matrix_market(Source& source, const ReadOptions& options, bool transpose = false);

template <class T>
Dataset<T> read_docword(Source& source, const ReadOptions& options);

template <class T>
Dataset<T> read_npy(Source& source, const ReadOptions& options);

/// The arrays of an .npz file, by their names without ".npy".
struct Archive {
  std::string name;
  std::vector<std::string> members;
  std::function<Source(const std::string&)> open;

  static Archive of_zip(const std::filesystem::path& path);
};

template <class T>
Dataset<T> read_npz(const Archive& archive, const ReadOptions& options);

template <class T>
Dataset<T> read_table(Source& source, const ReadOptions& options);

/// AnnData, or Cell Ranger's matrix. Only in a build with CUNMF_HAVE_HDF5.
template <class T>
Dataset<T> read_hdf5(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace cunmf::io
