#pragma once

#include <array>
#include <numeric>
#include <optional>

#include "cpu/newton_stepper.hpp"
#include "cpu/ranges.hpp"
#include "cpu/stepper.hpp"

namespace cunmf::cpu {

template <class T>
class CpuBlock final : public RowBlock<T> {
 public:
  CpuBlock(Executor& memory, const Team& team, const MatrixView<T>& V, bool both_sides)
      : memory_(memory), team_(team), operands_(memory, team, V, both_sides) {}
  CpuBlock(const CpuBlock&) = delete;
  CpuBlock& operator=(const CpuBlock&) = delete;

  void reserve(const Workload& workload) override {
    stepper_.emplace(memory_, team_, kernels_, operands_, workload);
    newton_.reset();
    if (workload.by_newton) newton_.emplace(memory_, team_, operands_, workload);
  }

  // Enough to fill eight vectors, while the gathered factor stays in cache. Beyond that, sharing
  // V's 8 bytes an entry gains nothing.
  [[nodiscard]] int batch_size(int k, std::size_t /*bytes_per_fit*/) const override {
    const Operand<T>& V = operands_.of(Side::w);
    const Index cache_bytes = Index{V.is_sparse ? 1 : 64} << 20;
    const Index fitting = cache_bytes / (std::max(V.rows, V.depth) * Index{sizeof(T)});
    const Index columns = std::clamp<Index>(fitting / kernels_.lanes, 2, 8) * kernels_.lanes;
    return static_cast<int>(std::max<Index>(1, columns / k));
  }

  void multiply(Side side, Tall<const T> G, Tall<T> out) override {
    const Workload product{.shape = {.k = G.cols, .stride = G.cols, .width = G.width}};
    Stepper<T>(memory_, team_, kernels_, operands_, product).multiply(side, G.data, out.data);
  }

  StoredResidual stored_residual(Tall<const T> W, Tall<const T> Ht) override {
    const SparseRows<T> V = operands_.of(Side::w).sparse;
    const Ranges ranges(V.rows, 8 * divide_up(V.stored, V.rows + 1));
    std::array<StoredResidual, Ranges::max_parts> parts{};
    team_.run(ranges.count(), [&](Index part, int) {
      StoredResidual sums;
      for (Index row = ranges.begin(part), end = ranges.end(part); row < end; ++row) {
        for (Index entry = V.offsets[row]; entry < V.offsets[row + 1]; ++entry) {
          const double y = kernels_.wide_dot(W.data + row * W.width,
                                             Ht.data + Index{V.indices[entry]} * W.width, W.width);
          const double difference = V.values[entry] - y;
          sums.residual += is_nan(V.values[entry]) ? 0 : difference * difference;
          sums.model += y * y;
        }
      }
      parts[part] = sums;
    });
    return std::accumulate(parts.begin(), parts.end(), StoredResidual{}, [](auto a, auto b) {
      return StoredResidual{a.residual + b.residual, a.model + b.model};
    });
  }

  void rebind_values(const T* values) override {
    operands_.rebind_values(team_, values);
    if (stepper_) stepper_->repack();
  }

  void sum_moments(const Step<T>& step) override { stepper_->run(FusedStep<T>::moments(step)); }
  void measure(const Step<T>& step) override { stepper_->run(FusedStep<T>::measure(step)); }
  void update(const Step<T>& step, const Update<T>& update) override {
    stepper_->run(FusedStep<T>::of(step, update));
  }
  void solve_rows(const Step<T>& step, const RowSolve<T>& solve) override {
    stepper_->run(FusedStep<T>::of(step, solve));
  }
  void accumulate(const Step<T>& step, const Update<T>& update, Sums<T> sums) override {
    stepper_->accumulate_into(FusedStep<T>::of(step, update), sums);
  }
  void apply(const Step<T>& step, const Update<T>& update, Sums<T> sums, RowRange rows) override {
    stepper_->apply(FusedStep<T>::of(step, update), sums, rows);
  }

  void update(const Step<T>& step, const NewtonUpdate<T>& update) override {
    newton_->update(step, update);
  }
  void solve_rows(const Step<T>& step, const NewtonSolve<T>& solve) override {
    newton_->solve_rows(step, solve);
  }
  void accumulate(const Step<T>& step, const NewtonUpdate<T>& update, T* models) override {
    newton_->accumulate_into(step, update, models);
  }
  void apply(const Step<T>& step, const NewtonUpdate<T>& update, T* models,
             RowRange rows) override {
    newton_->apply(step, update, models, rows);
  }

 private:
  Executor& memory_;
  const Team& team_;
  const Kernels<T>& kernels_ = kernels<T>();
  Operands<T> operands_;
  std::optional<Stepper<T>> stepper_;
  std::optional<NewtonStepper<T>> newton_;
};

}  // namespace cunmf::cpu
