// Reading a result. W and H have an arbitrary scale, and this form has none.
#pragma once

#include <vector>

#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>

namespace cunmf {

/// WH = sum over c of weights[c] · row_profiles[c]ᵀ · column_profiles[c], where c is the place
/// in W and H. It is the same for (W, H) and (WD, D⁻¹H). What would be 0 / 0 is 0.
struct Canonical {
  std::vector<double> weights;             ///< each component's part of sum(WH)
  std::vector<Index> order;                ///< the components, heaviest first
  DenseMatrix<double> column_profiles;     ///< k × n; H's rows, each summing to one
  DenseMatrix<double> row_profiles;        ///< k × m; W's columns, each summing to one
  DenseMatrix<double> row_proportions;     ///< m × k; how each row of WH divides among components
  DenseMatrix<double> column_proportions;  ///< n × k; the same for each column
};

/// The factors must be on the host.
CUNMF_API Canonical canonical(DenseView<const float> W, DenseView<const float> H);
CUNMF_API Canonical canonical(DenseView<const double> W, DenseView<const double> H);

/// Canonical::row_proportions alone. A row's answer does not depend on the other rows.
CUNMF_API DenseMatrix<double> proportions(DenseView<const float> W, DenseView<const float> H);
CUNMF_API DenseMatrix<double> proportions(DenseView<const double> W, DenseView<const double> H);

/// The positions of a profile's largest entries, largest first. Zeros are left out.
CUNMF_API std::vector<Index> top_entries(const DenseMatrix<double>& profiles, Index component,
                                         Index count);

}  // namespace cunmf
