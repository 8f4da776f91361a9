#include "cpu/stepper.hpp"

#include <algorithm>
#include <functional>

namespace cunmf::cpu {
namespace {

// A Gram matrix is summed in the working precision over this many tiles, and then in float64.
constexpr Index tiles_per_flush = 16;

template <class T>
Background background_of(const FusedStep<T>& step, const Pass<T>& pass) {
  if (pass.terms.background) return step.loss.background();
  return step.changes_factor() && !pass.has_denominator ? Background::sums : Background::none;
}

template <class T>
bool all_finished(const FusedStep<T>& step, Index first_tile, int tiles) {
  if (step.row_states == nullptr) return false;
  const T* states = step.row_states + first_tile * tile_rows<T>;
  return std::all_of(states, states + tiles * tile_rows<T>,
                     [](T state) { return state == row_finished; });
}

// Whether Kernels::apply_to_rows can make this step. Blocks must agree on the layout of the sums
// that they add, and only a sparse V's is sure to be the same in all.
template <class T>
bool updates_rows(const FusedStep<T>& step, const Operand<T>& V, bool shares_sums) {
  if (step.accumulation != Accumulation::product || step.shape.fits > 1) return false;
  if (step.action == Action::moments) return true;
  return step.action == Action::multiplicative && step.sweeps == 1 && step.first_free == 0 &&
         step.previous == nullptr && step.row_states == nullptr && step.constants.over_zero == 0 &&
         (shares_sums ? V.is_sparse : suits_rows(V));
}

}  // namespace

template <class T>
Stepper<T>::Stepper(Executor& memory, const Team& team, const Kernels<T>& kernels,
                    const Operands<T>& operands, const Workload& workload)
    : team_(team),
      kernels_(kernels),
      operands_(operands),
      shape_(workload.shape),
      schedules_{make_schedule(team, operands.of(Side::w), workload),
                 make_schedule(team, operands.of(Side::h), workload)},
      block_size_(Index{std::max(schedules_[0].block_tiles, schedules_[1].block_tiles)} *
                  shape_.width * tile_rows<T>),
      moments_(memory, kernels, shape_),
      scratch_size_(3 * block_size_ + accumulate_scratch<T>(shape_) + moments_.gram_size()),
      chunk_pitch_(round_up(shape_.fits * totals_length(shape_), 16)),
      scratch_(memory, scratch_size_ * team.max_threads()),

      chunk_totals_(memory, chunk_pitch_ *
                                std::max(schedules_[0].chunk_count(), schedules_[1].chunk_count())),
      warmed_(team.max_threads()),
      divergences_(shape_.fits) {
  for (const Schedule& plan : schedules_) {
    if (plan.slices == 1) continue;
    slice_size_ = std::max(slice_size_, plan.slices * plan.tiles * shape_.width * tile_rows<T>);
    slice_divergences_.resize(
        std::max<Index>(std::ssize(slice_divergences_), plan.slices * plan.tiles * shape_.fits));
  }
  const bool may_have_denominator =
      workload.accumulation == Accumulation::entries &&
      EntriesMethod(operands.of(Side::w).is_sparse, workload.loss, workload.missing)
          .has_denominator;
  slice_sums_ = Buffer<T>(memory, slice_size_ * (may_have_denominator ? 2 : 1));
  for (const Side side : {Side::w, Side::h}) {
    const Operand<T>& V = operands.of(side);
    if (visits_every_entry(V, workload) && (side == Side::w || workload.both_sides) &&
        packed_size(V) <= most_packed_bytes / Index{sizeof(T)}) {
      packed_[index_of(side)] = Buffer<T>(memory, packed_size(V));
    }
  }
  repack();
}

template <class T>
void Stepper<T>::repack() {
  for (const Side side : {Side::w, Side::h}) {
    T* packed = packed_[index_of(side)].data();
    if (packed == nullptr) continue;
    pack_whole<T>({.kernels = &kernels_, .V = &operands_.of(side), .by_entries = true}, packed);
  }
}

template <class T>
typename Stepper<T>::Scratch Stepper<T>::scratch(int thread) const {
  T* base = scratch_.data() + thread * scratch_size_;
  return {base, base + block_size_, base + 2 * block_size_, base + 3 * block_size_,
          base + scratch_size_ - moments_.gram_size()};
}

template <class T>
Pass<T> Stepper<T>::make_pass(const FusedStep<T>& step, bool shares_sums) const {
  const Operand<T>& V = operands_.of(step.side);
  Pass<T> pass = pass_for<T>(step, V, step.states, step.needs_divergence);
  pass.packed = packed_[index_of(step.side)].data();
  pass.row_major = updates_rows(step, V, shares_sums);
  pass.has_numerator = step.changes_factor();
  pass.has_denominator = pass.has_denominator && (step.changes_factor() || pass.terms.background);
  return pass;
}

template <class T>
void Stepper<T>::load_factor(const Pass<T>& pass, Index first_tile, int tiles, T* to) const {
  for (int tile = 0; tile < tiles; ++tile) {
    kernels_.transpose(pass.factor + (first_tile + tile) * pass.tile_size(), shape_.width,
                       to + tile * pass.tile_size(), tile_rows<T>, tile_rows<T>, shape_.width);
  }
}

// Much of G was last written by other cores, or has left the cache. Reading it once in order is
// far quicker than meeting each of its rows for the first time in a gather.
template <class T>
void Stepper<T>::warm(const Pass<T>& pass, Index begin, Index end, int thread) {
  const bool is_reused = pass.by_panels
                             ? pass.packed != nullptr
                             : pass.V->sparse.stored >= 4 * pass.V->depth * team_.max_threads();
  if (!is_reused || !fits_cache<T>(end - begin, shape_) || warmed_[thread] == begin) return;
  warmed_[thread] = begin;
  const volatile T* fixed = pass.fixed;
  for (Index at = begin * shape_.width; at < end * shape_.width; at += 64 / sizeof(T)) {
    static_cast<void>(fixed[at]);
  }
}

template <class T>
void Stepper<T>::accumulate_slices(const Pass<T>& pass, const Schedule& plan) {
  const Index tasks = std::ssize(plan.slice_tasks) - 1;
  std::fill(slice_divergences_.begin(), slice_divergences_.end(), 0.0);
  team_.run(tasks * plan.slices, [&](Index task, int thread) {
    const Index slice = task / tasks;
    const Index first = plan.slice_tasks[task % tasks];
    const int tiles = static_cast<int>(plan.slice_tasks[task % tasks + 1] - first);
    const Index begin = slice * plan.slice_depth;
    const Index end = std::min(pass.V->depth, begin + plan.slice_depth);
    const Scratch own = scratch(thread);
    warm(pass, begin, end, thread);
    if (pass.reads_tiles()) load_factor(pass, first, tiles, own.factor);
    T* sums = slice_sums_.data() + (slice * plan.tiles + first) * pass.tile_size();
    accumulate<T>(
        pass,
        {first, tiles, own.factor, sums, pass.has_denominator ? sums + slice_size_ : nullptr,
         slice_divergences_.data() + task * shape_.fits, 1,
         plan.splits.empty() ? nullptr : plan.splits.data() + slice * pass.V->rows},
        begin, end, own.work);
  });
  for (Index i = 0; i < std::ssize(slice_divergences_); ++i)
    divergences_[i % shape_.fits] += slice_divergences_[i];
}

template <class T>
void Stepper<T>::fill_block(const Pass<T>& pass, const Schedule& plan, bool sliced,
                            const Block<T>& block, T* work) const {
  if (!sliced) {
    accumulate(pass, block, 0, pass.V->depth, work);
    return;
  }
  const auto add_slices = [&](const T* from, T* to) {
    std::copy_n(from, pass.sums_size(), to);
    for (Index slice = 1; slice < plan.slices; ++slice) {
      std::transform(to, to + pass.sums_size(), from + slice * plan.tiles * pass.tile_size(), to,
                     std::plus{});
    }
  };
  const T* sums = slice_sums_.data() + block.first_tile * pass.tile_size();
  for (Index at = 0; at < block.tiles * pass.tile_size(); at += pass.tile_size()) {
    add_slices(sums + at, block.numerator + at);
    if (pass.has_denominator) add_slices(sums + slice_size_ + at, block.denominator + at);
  }
}

template <class T>
void Stepper<T>::update_tile(const FusedStep<T>& step, const Pass<T>& pass, Index tile,
                             const Scratch& own, const T* numerator, double* totals) const {
  constexpr int R = tile_rows<T>;
  T* rows = step.factor + tile * pass.tile_size();
  for (int fit = 0; fit < shape_.fits; ++fit) {
    if (!is_running(step.states, fit)) continue;
    const Index first = Index{fit} * shape_.stride * R;
    (pass.row_major ? kernels_.apply_to_rows : kernels_.apply)(
        {.step = &step,
         .fixed = moments_.fixed(fit),
         .background = background_of(step, pass),
         .has_denominator = pass.has_denominator,
         .adds_background_loss = pass.terms.background && pass.terms.divergence,
         .rows = pass.rows_in(tile),
         .weight = step.states != nullptr ? static_cast<T>(step.states[fit].weight) : 0,
         .factor = pass.row_major ? rows : own.factor + first,
         .numerator = numerator + first,
         .denominator = own.denominator + first,
         .scratch = own.work,
         .previous =
             step.previous != nullptr ? step.previous + tile * pass.tile_size() + first : nullptr,
         .row_states = step.row_states != nullptr ? step.row_states + tile * R : nullptr,
         .totals = totals + fit * totals_length(shape_)});
  }
  if (step.changes_factor() && !pass.row_major) {
    kernels_.transpose(own.factor, R, rows, shape_.width, shape_.width, R);
  }
}

template <class T>
void Stepper<T>::accumulate_chunk(Side side, const Pass<T>& pass, bool sliced, Sums<T> sums,
                                  Index chunk, int thread) {
  const Schedule& plan = schedule(side);
  const Scratch own = scratch(thread);
  double* divergences = chunk_totals_.data() + chunk * chunk_pitch_;
  std::fill_n(divergences, shape_.fits, 0.0);
  if (!sliced) warm(pass, 0, pass.V->depth, thread);
  const Index end = plan.chunks[chunk + 1];
  for (Index first = plan.chunks[chunk]; first < end; first += plan.block_tiles) {
    const int tiles = static_cast<int>(std::min<Index>(plan.block_tiles, end - first));
    const Index at = first * pass.tile_size();
    if (pass.reads_tiles()) load_factor(pass, first, tiles, own.factor);
    fill_block(pass, plan, sliced,
               {first, tiles, own.factor, sums.numerators + at,
                pass.has_denominator ? sums.denominators + at : nullptr, divergences},
               own.work);
  }
}

template <class T>
void Stepper<T>::run_chunk(const FusedStep<T>& step, const Pass<T>& pass, const Source& source,
                           Index chunk, int thread) {
  const Schedule& plan = schedule(step.side);
  const Scratch own = scratch(thread);
  double* totals = chunk_totals_.data() + chunk * chunk_pitch_;
  const bool has_gram = shape_.has_gram && step.row_states == nullptr;
  std::fill_n(totals, step.row_states == nullptr ? chunk_pitch_ : Index{total_scalars}, 0.0);
  if (has_gram) std::fill_n(own.gram, moments_.gram_size(), T{0});

  // With the sums in hand, all tiles cost the same.
  const bool applies = source.given.numerators != nullptr;
  const bool sliced = source.sliced;
  const auto bound = [&](Index at) {
    if (!applies) return sliced ? plan.tiles * at / plan.chunk_count() : plan.chunks[at];
    return source.rows.first / tile_rows<T> +
           divide_up(source.rows.count, tile_rows<T>) * at / plan.chunk_count();
  };
  const Index begin = bound(chunk);
  const Index end = bound(chunk + 1);
  if (begin == end) return;
  if (step.action != Action::moments && !applies && !sliced) warm(pass, 0, pass.V->depth, thread);
  const Index block_tiles =
      sliced || applies ? 1 : divide_up(end - begin, divide_up(end - begin, plan.block_tiles));
  for (Index first = begin; first < end; first += block_tiles) {
    const int tiles = static_cast<int>(std::min(block_tiles, end - first));
    if (all_finished(step, first, tiles)) continue;
    // A pass that does not read the tile goes first, and fetches its rows on the way.
    if (pass.reads_tiles()) load_factor(pass, first, tiles, own.factor);
    if (applies && pass.has_denominator) {
      std::copy_n(source.given.denominators + first * pass.tile_size(), pass.tile_size(),
                  own.denominator);
    }
    if (step.action != Action::moments && !applies) {
      fill_block(pass, plan, sliced,
                 {first, tiles, own.factor, own.numerator, own.denominator,
                  totals + total_divergence, totals_length(shape_)},
                 own.work);
    }
    if (!pass.reads_tiles() && !pass.row_major) load_factor(pass, first, tiles, own.factor);
    for (Index tile = first; tile < first + tiles; ++tile) {
      const Index at = (tile - first) * pass.tile_size();
      update_tile(
          step, pass, tile, {own.factor + at, nullptr, own.denominator + at, own.work, own.gram},
          applies ? source.given.numerators + tile * pass.tile_size() : own.numerator + at, totals);
      if (!has_gram) continue;
      for (int fit = 0; fit < shape_.fits; ++fit) {
        if (is_running(step.states, fit))
          moments_.add_gram(step.factor + tile * pass.tile_size(), pass.rows_in(tile), fit,
                            own.gram);
      }
      const bool is_due = (tile - begin + 1) % tiles_per_flush == 0 || tile + 1 == end;
      if (is_due) moments_.flush_grams(own.gram, totals);
    }
  }
}

template <class T>
void Stepper<T>::reduce(const FusedStep<T>& step, const Schedule& plan, int fit) const {
  const Index length = step.row_states == nullptr ? totals_length(shape_) : Index{total_scalars};
  const Index at = fit * totals_length(shape_);
  double* totals = step.totals + at;
  std::copy_n(chunk_totals_.data() + at, length, totals);
  for (Index chunk = 1; chunk < plan.chunk_count(); ++chunk) {
    const double* part = chunk_totals_.data() + chunk * chunk_pitch_ + at;
    std::transform(totals, totals + length, part, totals, std::plus{});
  }
  totals[total_divergence] += divergences_[fit];
  if (shape_.has_gram && step.row_states == nullptr)
    moments_.complete(totals, step.fixed_totals + at);
}

// Returns whether any fit is running.
template <class T>
bool Stepper<T>::read_fixed(const FusedStep<T>& step) {
  for (int fit = 0; fit < shape_.fits && step.action != Action::moments; ++fit) {
    if (is_running(step.states, fit)) moments_.convert_fixed(step, fit);
  }
  return any_running(step.states, shape_.fits);
}

// Returns whether it has made the pass in slices. Those depend on the number of rows, and a row
// solved by itself must not.
template <class T>
bool Stepper<T>::begin_pass(const FusedStep<T>& step, const Pass<T>& pass) {
  const Schedule& plan = schedule(step.side);
  std::fill(warmed_.begin(), warmed_.end(), -1);
  std::fill(divergences_.begin(), divergences_.end(), 0.0);
  if (plan.slices == 1 || step.action == Action::moments || step.row_states != nullptr)
    return false;
  accumulate_slices(pass, plan);
  return true;
}

template <class T>
void Stepper<T>::finish(const FusedStep<T>& step, const Pass<T>& pass, const Source& source) {
  const Schedule& plan = schedule(step.side);
  team_.run(plan.chunk_count(),
            [&](Index chunk, int thread) { run_chunk(step, pass, source, chunk, thread); });
  for (int fit = 0; fit < shape_.fits; ++fit) {
    if (is_running(step.states, fit)) reduce(step, plan, fit);
  }
}

template <class T>
void Stepper<T>::run(const FusedStep<T>& step) {
  if (!read_fixed(step)) return;
  const Pass<T> pass = make_pass(step, false);
  finish(step, pass, {.sliced = begin_pass(step, pass)});
}

template <class T>
void Stepper<T>::accumulate_into(const FusedStep<T>& step, Sums<T> sums) {
  if (!read_fixed(step)) return;
  const Index chunks = schedule(step.side).chunk_count();
  const Pass<T> pass = make_pass(step, true);
  const bool sliced = begin_pass(step, pass);
  team_.run(chunks, [&](Index chunk, int thread) {
    accumulate_chunk(step.side, pass, sliced, sums, chunk, thread);
  });
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    for (int fit = 0; fit < shape_.fits; ++fit) {
      divergences_[fit] += chunk_totals_.data()[chunk * chunk_pitch_ + fit];
    }
  }
}

template <class T>
void Stepper<T>::apply(const FusedStep<T>& step, Sums<T> sums, RowRange rows) {
  if (read_fixed(step)) finish(step, make_pass(step, true), {.given = sums, .rows = rows});
}

template <class T>
void Stepper<T>::multiply(Side side, const T* G, T* out) {
  constexpr int R = tile_rows<T>;
  const Schedule& plan = schedule(side);
  const Operand<T>& V = operands_.of(side);
  const Pass<T> pass{.kernels = &kernels_,
                     .V = &V,
                     .shape = shape_,
                     .fixed = G,
                     .by_panels = !V.is_sparse,
                     .row_major = suits_rows(V)};
  const bool sliced = plan.slices > 1;
  std::fill(warmed_.begin(), warmed_.end(), -1);
  if (sliced) accumulate_slices(pass, plan);
  team_.run(plan.chunk_count(), [&](Index chunk, int thread) {
    const Scratch own = scratch(thread);
    if (!sliced) warm(pass, 0, V.depth, thread);
    const Index end = plan.chunks[chunk + 1];
    for (Index first = plan.chunks[chunk]; first < end; first += plan.block_tiles) {
      T* rows = out + first * pass.tile_size();
      const int tiles = static_cast<int>(std::min<Index>(plan.block_tiles, end - first));
      fill_block(pass, plan, sliced, {first, tiles, nullptr, pass.row_major ? rows : own.numerator},
                 own.work);
      for (Index at = 0; !pass.row_major && at < tiles * pass.tile_size(); at += pass.tile_size()) {
        kernels_.transpose(own.numerator + at, R, rows + at, shape_.width, shape_.width, R);
      }
    }
  });
}

template class Stepper<float>;
template class Stepper<double>;

}  // namespace cunmf::cpu
