// Every gene's expression, regressed on the cells' usages, in one pass over the counts.
#pragma once

#include <cunmf/programs.hpp>

#include "core/ticker.hpp"

namespace cunmf {

// Both are k × all genes.
struct GeneRegression {
  // Counts per million on usages that sum to one, with no coefficient below zero.
  DenseMatrix<float> spectra_tpm;
  // The same's z-scores on the usages as they are, with no intercept.
  DenseMatrix<double> scores;
};

GeneRegression regress_genes(const CellCounts& cells, const DenseMatrix<double>& usages,
                             int threads, Ticker& ticker);

}  // namespace cunmf
