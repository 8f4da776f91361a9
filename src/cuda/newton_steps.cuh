// Newton steps as launches. A row's model and work grow as k², so rows are taken in runs.
#pragma once

#include "cuda/operand.cuh"
#include "kernels/cuda/newton.cuh"

namespace cunmf::gpu {

template <class T>
class NewtonSteps {
 public:
  NewtonSteps(Context& context, Operand<T>& V, const Workload& workload, const Tuning& tuning)
      : context_(context),
        V_(V),
        extent_(V.extent()),
        tuning_(tuning),
        run_rows_(run_rows(context, extent_, workload, tuning)),
        models_(make_buffer<T>(context, run_rows_ * models_length(workload.shape))),
        work_(make_buffer<T>(
            context, run_rows_ * workload.shape.fits * row_work_length<T>(workload.shape))) {
    // A transform may be the first to need these.
    load(form_models<T, NewtonSolve<T>>);
    load(newton_rule<T, NewtonSolve<T>>);
    load(add_row_totals<T>);
  }

  static std::size_t bytes(const Context& context, const Extent& V, const Workload& workload,
                           const Tuning& tuning) {
    if (!workload.by_newton) return 0;
    return bytes_for<T>(run_rows(context, V, workload, tuning) * row_length(workload.shape));
  }

  template <class Change>
  void run(const Step<T>& step, const Change& change) {
    in_runs({0, extent_.rows_of(step.side)}, [&](Index first, Index count, bool follows) {
      form(step, change, {first, count, models_.get()});
      apply(step, change, {first, count, models_.get()}, follows);
    });
  }

  void accumulate(const Step<T>& step, const NewtonUpdate<T>& update, T* models) {
    form(step, update, {0, extent_.rows_of(step.side), models});
  }

  // The divergence is in the models, so that it has been added up with them.
  void apply(const Step<T>& step, const NewtonUpdate<T>& update, T* models, RowRange rows) {
    in_runs(rows, [&](Index first, Index count, bool follows) {
      apply(step, update, {first, count, models + first * models_length(step.shape)}, follows);
    });
  }

 private:
  static Index row_length(const FactorShape& shape) {
    return models_length(shape) + shape.fits * row_work_length<T>(shape);
  }

  static Index run_rows(const Context& context, const Extent& V, const Workload& workload,
                        const Tuning& tuning) {
    const bool has_h = workload.both_sides && workload.accumulation == Accumulation::entries;
    const Index room =
        tuning.newton_entries * context.multiprocessors() / row_length(workload.shape);
    return std::max<Index>(1, std::min(room, std::max(V.rows[0], has_h ? V.rows[1] : 0)));
  }

  // No rows are one empty run, which sets the totals.
  template <class Take>
  void in_runs(RowRange rows, const Take& take) const {
    for (Index done = 0; done == 0 || done < rows.count; done += run_rows_) {
      take(rows.count > 0 ? rows.first + done : 0, std::min(run_rows_, rows.count - done),
           done > 0);
    }
  }

  [[nodiscard]] EntriesMethod method_of(const Step<T>& step) const {
    return {extent_.sparse, step.loss, step.missing};
  }

  template <class Change>
  static bool needs_divergence(const Change& change) {
    if constexpr (std::is_same_v<Change, NewtonUpdate<T>>) return change.needs_divergence;
    return false;
  }

  // Long rows get more warps, as far as there is shared memory for their models.
  template <class Change>
  void form(const Step<T>& step, const Change& change, const ModelRun<T>& run) {
    if (run.count == 0) return;
    const EntriesMethod method = method_of(step);
    const RowEntries<T> V = V_.row_entries(step.side, method.tiled);
    const int k = step.shape.k;
    const Index mean_length = method.tiled ? V.dense.cols : V_.stored() / V.dense.rows;
    const std::size_t each = bytes_for<T>(staged_length(k) + ModelRun<T>::length(k));
    const auto warps = static_cast<int>(std::clamp<Index>(
        std::min<Index>(mean_length / tuning_.newton_warp_entries, tuning_.shared_bytes / each), 1,
        8));
    const Grid grid{run.count, warps * warp_lanes, step.shape.fits,
                    warps > 1 ? warps * each : bytes_for<T>(staged_length(k))};
    launch(context_, form_models<T, Change>, grid, step, change, V,
           LossTerms<T>{step.loss, step.summary, needs_divergence(change), method.has_background},
           run);
  }

  template <class Change>
  void apply(const Step<T>& step, const Change& change, const ModelRun<T>& run, bool follows) {
    const EntriesMethod method = method_of(step);
    const FactorShape& shape = step.shape;
    launch(context_, newton_rule<T, Change>, grid_for(run.count, shape.fits), step, change,
           RuleRun<T>{.run = run,
                      .background = newton_background(extent_.sparse, step.loss, step.missing),
                      .has_denominator =
                          step.accumulation == Accumulation::entries && method.has_denominator,
                      .adds_background_loss = method.has_background && needs_divergence(change),
                      .work = work_.get()});
    launch(context_, add_row_totals<T>, list_grid(gram_offset(shape), run.count, shape.fits), shape,
           change.states, work_.get(), run.count, follows, step.totals);
  }

  Context& context_;
  Operand<T>& V_;
  Extent extent_;
  Tuning tuning_;
  Index run_rows_;
  Buffer<T> models_;
  Buffer<T> work_;
};

}  // namespace cunmf::gpu
