#pragma once

#include <vector>

#include <cunmf/dataset.hpp>

namespace cunmf {

// Weighs new documents as a fit's were. They have been checked, and this process holds each whole.
template <class T>
void apply_known_idf(Dataset<T>& counts, std::vector<double> idf);

}  // namespace cunmf
