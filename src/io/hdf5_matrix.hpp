// Dense and compressed matrices in an HDF5 file, read a block at a time into their final place.
#pragma once

#include <cunmf/read.hpp>

#include "io/hdf5.hpp"

namespace cunmf::io::hdf5 {

/// A group of the arrays data, indices and indptr, with the shape that its file claims for it.
struct Compressed {
  Node group;
  double rows;
  double cols;
  bool by_rows;
};

// Each checks every value, and keeps this process's slice. `advice` ends a refusal of a value.

template <class T>
Dataset<T> read_dense(const Array& array, const ReadOptions& options, std::string_view advice);

template <class T>
Dataset<T> read_compressed(const Compressed& stored, const ReadOptions& options,
                           std::string_view advice);

}  // namespace cunmf::io::hdf5
