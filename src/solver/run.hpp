// The blocking loops: enqueue a few iterations, look, and report progress.
#pragma once

#include <functional>

#include <cunmf/result.hpp>

#include "solver/factorization.hpp"
#include "solver/starts.hpp"
#include "solver/ticker.hpp"

namespace cunmf {

StopReason stop_reason(FitStatus status);

// A fit that has stopped, or was cancelled. Its factors are good only during the call.
template <class T>
using FitVisitor =
    std::function<void(Index restart, Factorization<T>& factors, int fit, const FitState& state)>;

// Runs Options::restarts fits, as many side by side as suit the back end. Each stops by its own
// test and gives its place to the next. A cancellation visits one running fit, if none has
// finished. Returns the batch, with the last fit in it.
template <class T>
std::unique_ptr<Factorization<T>> run_fits(Problem<T>& problem, Starter<T>& starter, int k,
                                           const Options& options, Ticker& ticker,
                                           const FitVisitor<T>& visit);

// Solves W row by row against the H of a fit that has begun.
template <class T>
FitState run_rows(Factorization<T>& factors, Executor& executor, const Options& options,
                  Ticker& ticker);

// A whole fit or transform of a prepared problem. Either output may be empty.
template <class T>
Report solve(Problem<T>& problem, int k, const Options& options, const Start<T>& start,
             DenseView<T> W, DenseView<T> H, Ticker& ticker);

}  // namespace cunmf
