// The blocking calls. Each comes for float and for double, which sets the working precision.
#pragma once

#include <cunmf/error.hpp>
#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

namespace cunmf {

/// V (m × n) ≈ W (m × k) · H (k × n), with the factors returned on the host.
CUNMF_API Result<float> fit(const MatrixView<float>& V, Index k, const Options& options = {},
                            const Start<float>& start = {});
CUNMF_API Result<double> fit(const MatrixView<double>& V, Index k, const Options& options = {},
                             const Start<double>& start = {});

/// The same into the caller's buffers, on the host or the device. They may be the start's.
CUNMF_API Report fit_into(const MatrixView<float>& V, DenseView<float> W, DenseView<float> H,
                          const Options& options = {}, const Start<float>& start = {});
CUNMF_API Report fit_into(const MatrixView<double>& V, DenseView<double> W, DenseView<double> H,
                          const Options& options = {}, const Start<double>& start = {});

/// Solves for W against a given H. A row's answer does not depend on the other rows.
/// The result's H is left empty.
CUNMF_API Result<float> transform(const MatrixView<float>& V, DenseView<const float> H,
                                  const Options& options = {});
CUNMF_API Result<double> transform(const MatrixView<double>& V, DenseView<const double> H,
                                   const Options& options = {});

CUNMF_API Report transform_into(const MatrixView<float>& V, DenseView<const float> H,
                                DenseView<float> W, const Options& options = {});
CUNMF_API Report transform_into(const MatrixView<double>& V, DenseView<const double> H,
                                DenseView<double> W, const Options& options = {});

}  // namespace cunmf
