// The blocking loops: enqueue a few iterations, look, and report progress.
#pragma once

#include <functional>

#include <cunmf/result.hpp>

#include "core/ticker.hpp"
#include "solver/factorization.hpp"
#include "solver/starts.hpp"

namespace cunmf {

StopReason stop_reason(FitStatus status);

// A fit that has stopped, or was cancelled. Its factors are good only during the call.
template <class T>
using FitVisitor =
    std::function<void(Index restart, Factorization<T>& factors, int fit, const FitState& state)>;

// A whole fit or transform of a prepared problem. Either output may be empty. Restarts run side
// by side, as many as suit the back end; each stops by its own test, is shown to `observe`, and
// gives its place to the next. What `observe` has seen may be used only once this has returned,
// since a GPU is checked at the end. The outputs are written after that.
template <class T>
Report solve(Problem<T>& problem, int k, const Options& options, const Start<T>& start,
             DenseView<T> W, DenseView<T> H, Ticker& ticker, const FitVisitor<T>& observe = {});

// The most back-end memory that a fit without restarts holds at once. V's arrays are not read.
template <class T>
std::size_t single_fit_bytes(const Backend<T>& backend, const MatrixView<T>& V, int k,
                             const Options& options);

}  // namespace cunmf
