// The blocking loops: enqueue a few iterations, look, and report progress.
#pragma once

#include <cunmf/result.hpp>

#include "core/ticker.hpp"
#include "solver/fitter.hpp"
#include "solver/restart_log.hpp"
#include "solver/starts.hpp"

namespace cunmf {

StopReason stop_reason(FitStatus status);

// A whole fit or transform of a prepared problem. Either output may be empty. Restarts run side
// by side, as many as suit the back end; each stops by its own test, is shown to `each`, and
// gives its place to the next. The outputs are written at the end.
template <class T>
Report solve(Problem<T>& problem, int k, const Options& options, const Start<T>& start,
             DenseView<T> W, DenseView<T> H, Ticker& ticker, const RestartVisitor<T>& each = {});

// The same restarts, where the best is of no special interest.
template <class T>
void visit_restarts(Problem<T>& problem, int k, const Options& options, Ticker& ticker,
                    const RestartVisitor<T>& each);

}  // namespace cunmf
