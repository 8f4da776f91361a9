#pragma once

#include <cstddef>
#include <memory>

#include <cunmf/error.hpp>
#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

namespace cunmf {

/// A factorization that is prepared once and then driven from a pipeline.
///
/// On a GPU, every enqueue call queues work on Options::stream and returns. With device views it
/// neither allocates nor waits, so it can be captured in a CUDA graph. On the CPU the same calls
/// do their work before they return. V's arrays must outlive the plan. One thread at a time may
/// use a plan.
template <class T>
class CUNMF_API Plan {
 public:
  /// Validates V, transposes it if it is sparse, and makes the start. This blocks.
  /// For a plan that only transforms, give H and set Options::fixed_components to k.
  Plan(const MatrixView<T>& V, Index k, const Options& options = {}, const Start<T>& start = {});
  Plan(Plan&& other) noexcept;
  Plan& operator=(Plan&& other) noexcept;
  ~Plan();

  /// The most device memory that such a plan holds at once. V's arrays are not read, so this
  /// leaves out the copy of V that is made if it is unsorted, or so large or small that it must
  /// be rescaled (docs/accuracy.md).
  static std::size_t workspace_bytes(const MatrixView<T>& V, Index k, const Options& options = {});

  /// Iterations leave the factors alone once the stop rule has fired. This call and the next read V
  /// once, and stop the plan if it has changed without enqueue_values().
  void enqueue(Index iterations);

  /// Solves W against the current H, as transform() does. This ends the fit: iterations do
  /// nothing until there are new values or a new start.
  void enqueue_transform();

  /// Takes new values of the same shape, strides or sparsity pattern, and memory. They may be in
  /// the same array as before. The factors stay as a warm start; the iteration count and stop rule
  /// begin again. A sparse V must have sorted rows without duplicates. Bad values stop the plan,
  /// and the next report() throws.
  void enqueue_values(const T* values);

  /// Replaces the factors, and begins the iteration count and stop rule again. Either view may be
  /// empty, which keeps that factor.
  void enqueue_start(const Start<T>& start);

  /// Copies the factors out. Either view may be empty.
  void enqueue_write(DenseView<T> W, DenseView<T> H = {});

  /// Waits for the stream.
  Report report();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

extern template class Plan<float>;
extern template class Plan<double>;

}  // namespace cunmf
