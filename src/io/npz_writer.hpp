#pragma once

#include <string>

#include <cunmf/dataset.hpp>

namespace cunmf::io {

/// The bytes of a .npz file whose arrays are the arguments of pandas.DataFrame: data, index and
/// columns. The columns' names are ASCII.
std::string frame_as_npz(const DenseMatrix<double>& values, const Labels& columns);

}  // namespace cunmf::io
