// The weighting of a model of gene programs, which its own cells and new ones share.
#pragma once

#include <memory>
#include <span>

#include <cunmf/model.hpp>

#include "model/gene_passes.hpp"

namespace cunmf {

// The same matrix, checked, and if it was not sorted a copy that `storage` holds.
template <class T>
MatrixView<T> sorted_counts(const MatrixView<T>& counts, std::shared_ptr<const void>& storage);

// Each cell's total. Refuses missing values, and ones that look like logarithms.
template <class T>
std::vector<double> checked_totals(const GenePasses<T>& passes, Index cells);

// The columns `genes` of `spectra_tpm`, each times its weight.
template <class T>
DenseMatrix<T> weighted_spectra(DenseView<const T> spectra_tpm, std::span<const Index> genes,
                                const std::vector<double>& gene_weights);

// conform(), for a model with gene weights.
template <class T>
DenseMatrix<T> conform_genes(Dataset<T>& data, const Description& model,
                             DenseView<const T> spectra_tpm, const Matching& matching);

}  // namespace cunmf
