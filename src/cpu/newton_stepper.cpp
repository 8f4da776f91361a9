#include "cpu/newton_stepper.hpp"

#include <algorithm>

#include "kernels/newton_row.hpp"

namespace cunmf::cpu {

template <class T>
NewtonStepper<T>::NewtonStepper(Executor& memory, const Team& team, const Operands<T>& operands,
                                const Workload& workload)
    : team_(team),
      operands_(operands),
      shape_(workload.shape),
      totals_pitch_(round_up(shape_.fits * gram_offset(shape_), 8)),
      scratch_(memory, scratch_length(shape_) * team.max_threads()),
      totals_(memory, totals_pitch_ * std::max(tiles_of(Side::w), tiles_of(Side::h))) {}

template <class T>
Index NewtonStepper<T>::scratch_length(const FactorShape& shape) {
  const Index rule = round_up(NewtonRow<T, T>::work_length(shape.k) * 16, tile_rows<T>);
  return (shape.width + models_length(shape)) * tile_rows<T> +
         std::max(rule, accumulate_scratch<T>(shape) + hessian_scratch<T>(shape));
}

template <class T>
typename NewtonStepper<T>::Scratch NewtonStepper<T>::scratch(int thread) const {
  T* factor = scratch_.data() + thread * scratch_length(shape_);
  T* models = factor + Index{shape_.width} * tile_rows<T>;
  return {factor, models, models + models_length(shape_) * tile_rows<T>};
}

template <class T>
Index NewtonStepper<T>::tiles_of(Side side) const {
  return divide_up(operands_.of(side).rows, tile_rows<T>);
}

template <class T>
Pass<T> NewtonStepper<T>::make_pass(const Step<T>& step, const FitState* states,
                                    bool needs_divergence) const {
  Pass<T> pass = pass_for(step, operands_.of(step.side), states, needs_divergence);
  pass.has_hessian = pass.by_entries;
  return pass;
}

template <class T>
void NewtonStepper<T>::load_factor(const Pass<T>& pass, Index tile, const Scratch& own) const {
  kernels_.transpose(pass.factor + tile * pass.tile_size(), shape_.width, own.factor, tile_rows<T>,
                     tile_rows<T>, shape_.width);
}

// A tile's models are its numerators, its denominators, and then each fit's Hessians.
template <class T>
void NewtonStepper<T>::form_models(const Pass<T>& pass, Index tile, const Scratch& own,
                                   T* models) const {
  std::fill_n(totals_of(tile), totals_pitch_, 0.0);
  load_factor(pass, tile, own);
  accumulate<T>(pass,
                {.first_tile = tile,
                 .tiles = 1,
                 .factor = own.factor,
                 .numerator = models,
                 .denominator = models + pass.tile_size(),
                 .divergence = totals_of(tile) + total_divergence,
                 .divergence_pitch = gram_offset(shape_),
                 .hessian = models + 2 * pass.tile_size()},
                0, pass.V->depth, own.work);
}

// The tile's factor is in hand.
template <class T>
template <class Rule>
void NewtonStepper<T>::change_tile(const Step<T>& step, const Pass<T>& pass, Index tile,
                                   const Scratch& own, const T* models, T* previous,
                                   const Rule& rule) const {
  constexpr int R = tile_rows<T>;
  for (int fit = 0; fit < shape_.fits; ++fit) {
    if (!is_running(pass.states, fit)) continue;
    const Index first = Index{fit} * shape_.stride * R;
    const T* hessian = models + 2 * pass.tile_size() + fit * pass.hessian_size();
    rule({.step = &step,
          .fit = fit,
          .rows = pass.rows_in(tile),
          .background = newton_background(pass.V->is_sparse, step.loss, step.missing),
          .adds_background_loss = pass.terms.background && pass.terms.divergence,
          .factor = own.factor + first,
          .numerator = models + first,
          .denominator = pass.has_denominator ? models + pass.tile_size() + first : nullptr,
          .hessian = pass.has_hessian ? hessian : nullptr,
          .previous = previous + tile * pass.tile_size() + first,
          .work = own.work,
          .totals = totals_of(tile) + fit * gram_offset(shape_)});
  }
  kernels_.transpose(own.factor, R, step.factor + tile * pass.tile_size(), shape_.width,
                     shape_.width, R);
}

template <class T>
void NewtonStepper<T>::add_up(const Step<T>& step, const FitState* states) const {
  const Index length = gram_offset(shape_);
  for (int fit = 0; fit < shape_.fits; ++fit) {
    if (!is_running(states, fit)) continue;
    double* totals = step.totals + fit * totals_length(shape_);
    std::fill_n(totals, length, 0.0);
    for (Index tile = 0; tile < tiles_of(step.side); ++tile) {
      std::transform(totals, totals + length, totals_of(tile) + fit * length, totals, std::plus{});
    }
  }
}

template <class T>
void NewtonStepper<T>::update(const Step<T>& step, const NewtonUpdate<T>& update) {
  if (!any_running(update.states, shape_.fits)) return;
  const Pass<T> pass = make_pass(step, update.states, update.needs_divergence);
  team_.run(tiles_of(step.side), [&](Index tile, int thread) {
    const Scratch own = scratch(thread);
    form_models(pass, tile, own, own.models);
    change_tile(step, pass, tile, own, own.models, update.previous,
                [&](const NewtonTile<T>& rows) { kernels_.newton_update(rows, update); });
  });
  add_up(step, update.states);
}

template <class T>
void NewtonStepper<T>::solve_rows(const Step<T>& step, const NewtonSolve<T>& solve) {
  if (!any_running(solve.states, 1)) return;
  const Pass<T> pass = make_pass(step, solve.states, false);
  team_.run(tiles_of(Side::w), [&](Index tile, int thread) {
    T* states = solve.row_states + tile * tile_rows<T>;
    std::fill_n(totals_of(tile), totals_pitch_, 0.0);
    const auto is_open = [&](T state) { return is_row_open(solve, state); };
    if (std::none_of(states, states + pass.rows_in(tile), is_open)) return;
    const Scratch own = scratch(thread);
    form_models(pass, tile, own, own.models);
    change_tile(step, pass, tile, own, own.models, solve.previous,
                [&](const NewtonTile<T>& rows) { kernels_.newton_solve(rows, solve, states); });
  });
  add_up(step, solve.states);
}

template <class T>
void NewtonStepper<T>::accumulate_into(const Step<T>& step, const NewtonUpdate<T>& update,
                                       T* models) {
  if (!any_running(update.states, shape_.fits)) return;
  const Pass<T> pass = make_pass(step, update.states, update.needs_divergence);
  team_.run(tiles_of(step.side), [&](Index tile, int thread) {
    form_models(pass, tile, scratch(thread), models + tile * models_length(shape_) * tile_rows<T>);
  });
}

// Each tile's totals still hold this block's part of its divergence.
template <class T>
void NewtonStepper<T>::apply(const Step<T>& step, const NewtonUpdate<T>& update, const T* models,
                             RowRange rows) {
  if (!any_running(update.states, shape_.fits)) return;
  const Pass<T> pass = make_pass(step, update.states, update.needs_divergence);
  team_.run(divide_up(rows.count, tile_rows<T>), [&](Index task, int thread) {
    const Index tile = rows.first / tile_rows<T> + task;
    const Scratch own = scratch(thread);
    load_factor(pass, tile, own);
    change_tile(step, pass, tile, own, models + tile * models_length(shape_) * tile_rows<T>,
                update.previous,
                [&](const NewtonTile<T>& part) { kernels_.newton_update(part, update); });
  });
  add_up(step, update.states);
}

template class NewtonStepper<float>;
template class NewtonStepper<double>;

}  // namespace cunmf::cpu
