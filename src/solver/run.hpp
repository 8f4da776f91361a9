// The blocking loops: enqueue a few iterations, look, and report progress.
#pragma once

#include <functional>

#include <cunmf/result.hpp>

#include "core/ticker.hpp"
#include "solver/fitter.hpp"
#include "solver/starts.hpp"

namespace cunmf {

StopReason stop_reason(FitStatus status);

// A fit that has stopped, or was cancelled. Its factors are good only during the call.
template <class T>
using FitVisitor =
    std::function<void(Index restart, Fitter<T>& fitter, int fit, const FitState& state)>;

// A whole fit or transform of a prepared problem. Either output may be empty. Restarts run side
// by side, as many as suit the back end; each stops by its own test, is shown to `observe`, and
// gives its place to the next. What `observe` has seen may be used only once this has returned,
// since a GPU is checked at the end. The outputs are written after that.
template <class T>
Report solve(Problem<T>& problem, int k, const Options& options, const Start<T>& start,
             DenseView<T> W, DenseView<T> H, Ticker& ticker, const FitVisitor<T>& observe = {});

}  // namespace cunmf
