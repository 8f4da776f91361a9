#pragma once

#include "cpu/accumulate.hpp"

namespace cunmf::cpu {

// Runs Newton steps of one shape, a tile at a time, so that a Hessian reaches memory only where
// blocks must add theirs up. All the room that they need is taken at construction.
template <class T>
class NewtonStepper {
 public:
  NewtonStepper(Executor& memory, const Team& team, const Operands<T>& operands,
                const Workload& workload);

  // In entries of T, for each thread.
  static Index scratch_length(const FactorShape& shape);

  void update(const Step<T>& step, const NewtonUpdate<T>& update);
  void solve_rows(const Step<T>& step, const NewtonSolve<T>& solve);
  void accumulate_into(const Step<T>& step, const NewtonUpdate<T>& update, T* models);
  void apply(const Step<T>& step, const NewtonUpdate<T>& update, const T* models, RowRange rows);

 private:
  // One thread's.
  struct Scratch {
    T* factor;
    T* models;
    T* work;
  };

  [[nodiscard]] Scratch scratch(int thread) const;
  [[nodiscard]] Index tiles_of(Side side) const;
  [[nodiscard]] double* totals_of(Index tile) const {
    return totals_.data() + tile * totals_pitch_;
  }
  [[nodiscard]] Pass<T> make_pass(const Step<T>& step, const FitState* states,
                                  bool needs_divergence) const;
  void load_factor(const Pass<T>& pass, Index tile, const Scratch& own) const;
  void form_models(const Pass<T>& pass, Index tile, const Scratch& own, T* models) const;
  template <class Rule>
  void change_tile(const Step<T>& step, const Pass<T>& pass, Index tile, const Scratch& own,
                   const T* models, T* previous, const Rule& rule) const;
  void add_up(const Step<T>& step, const FitState* states) const;

  const Team& team_;
  const Kernels<T>& kernels_ = kernels<T>();
  const Operands<T>& operands_;
  FactorShape shape_;
  Index totals_pitch_;
  Buffer<T> scratch_;
  Buffer<double> totals_;  // each tile's
};

}  // namespace cunmf::cpu
