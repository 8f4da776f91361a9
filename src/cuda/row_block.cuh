#pragma once

#include <optional>

#include "cuda/graph.hpp"
#include "cuda/half_steps.cuh"
#include "cuda/newton_steps.cuh"

namespace cunmf::gpu {

inline FactorShape one_fit(int k, int width, bool has_gram) {
  return {k, 1, width, width, has_gram};
}

template <class T>
class CudaBlock final : public RowBlock<T> {
 public:
  CudaBlock(Context& context, Blas& blas, const MatrixView<T>& V, bool both_sides,
            const Tuning& tuning)
      : context_(context), blas_(blas), tuning_(tuning), V_(context, blas, V, both_sides, tuning) {}

  void reserve(const Workload& workload) override {
    blas_.reserve();
    // A transform's first step is by KL, whatever the loss.
    load(entries_kernel<T>(workload.missing != Missing::error, workload.shape.k));
    load(join_pieces<T>);
    steps_.reset();
    newton_.reset();
    V_.reserve(workload);
    steps_.emplace(context_, blas_, V_, workload, tuning_);
    if (workload.by_newton) newton_.emplace(context_, V_, workload, tuning_);
  }

  [[nodiscard]] bool rounds_early() const override { return steps_->rounds_early(); }

  // By 512 columns V's own traffic and the launches are a small part of an iteration.
  [[nodiscard]] int batch_size(int k, std::size_t bytes_per_fit) const override {
    const int width = quad * quads_in(k);
    const Extent extent = V_.extent();
    const Index rows = std::max(extent.rows[0], extent.rows[1]) +
                       std::max(extent.counts[0].slots, extent.counts[1].slots);
    const std::size_t each = bytes_per_fit + bytes_for<T>(2 * rows * width);
    const std::size_t room = context_.free_bytes() / 2 / each;
    return static_cast<int>(std::clamp<std::size_t>(room, 1, std::max(512 / k, 1)));
  }

  void multiply(Side side, Tall<const T> G, Tall<T> out) override {
    const Index length = V_.extent().counts[static_cast<int>(side)].slots * out.width;
    T* spare = steps_ ? steps_->spare(length) : nullptr;
    const Buffer<T> own = make_buffer<T>(context_, spare != nullptr ? 0 : length);
    V_.multiply(side, G.data, one_fit(out.cols, out.width, false), nullptr,
                {out.data, spare != nullptr ? spare : own.get()});
  }

  StoredResidual stored_residual(Tall<const T> W, Tall<const T> Ht) override {
    return V_.sparse().residual(W, Ht);
  }

  // The graph has V's address built in, and cannot be launched into the caller's own capture. In
  // either case the body is enqueued launch by launch, which gives the same bits.
  Loop make_loop(std::function<void()> body) override {
    const Graph graph = tuning_.graphs ? Graph(context_, body) : Graph();
    return [this, graph, body = std::move(body), recorded = V_.values()](Index times) {
      const bool replay =
          graph.is_recorded() && V_.values() == recorded && !context_.is_capturing();
      for (Index i = 0; i < times; ++i) replay ? graph.launch(context_.stream()) : body();
    };
  }

  void rebind_values(const T* values) override {
    context_.check_reachable(values);
    V_.rebind(values);
  }

  void settle_values() override { V_.settle(); }

  void sum_moments(const Step<T>& step) override {
    steps_->sum_moments(FusedStep<T>::moments(step));
  }
  void measure(const Step<T>& step) override { steps_->run(FusedStep<T>::measure(step)); }
  void update(const Step<T>& step, const Update<T>& update) override {
    steps_->run(FusedStep<T>::of(step, update), update.rounding);
  }
  void solve_rows(const Step<T>& step, const RowSolve<T>& solve) override {
    steps_->run(FusedStep<T>::of(step, solve));
  }
  void accumulate(const Step<T>& step, const Update<T>& update, Sums<T> sums) override {
    steps_->accumulate(FusedStep<T>::of(step, update), sums);
  }
  void apply(const Step<T>& step, const Update<T>& update, Sums<T> sums, RowRange rows) override {
    steps_->apply(FusedStep<T>::of(step, update), sums, rows);
  }

  void update(const Step<T>& step, const NewtonUpdate<T>& update) override {
    newton_->run(step, update);
  }
  void solve_rows(const Step<T>& step, const NewtonSolve<T>& solve) override {
    newton_->run(step, solve);
  }
  void accumulate(const Step<T>& step, const NewtonUpdate<T>& update, T* models) override {
    newton_->accumulate(step, update, models);
  }
  void apply(const Step<T>& step, const NewtonUpdate<T>& update, T* models,
             RowRange rows) override {
    newton_->apply(step, update, models, rows);
  }

 private:
  Context& context_;
  Blas& blas_;
  const Tuning& tuning_;
  Operand<T> V_;
  std::optional<HalfSteps<T>> steps_;
  std::optional<NewtonSteps<T>> newton_;
};

}  // namespace cunmf::gpu
