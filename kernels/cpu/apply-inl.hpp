// The rules of kernels/rules.hpp over one tile, a row of the factor in each lane.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

template <class T>
class TileUpdate {
 public:
  explicit TileUpdate(const TileStep<T>& tile)
      : tile_(tile), step_(*tile.step), k_(step_.shape.k), first_(step_.first_free) {
    for (int lane = 0; lane < R; ++lane) {
      const bool finished = tile.row_states != nullptr && tile.row_states[lane] == row_finished;
      active_[lane] = lane < tile.rows && !finished ? 1 : 0;
    }
  }

  void run() {
    const bool by_product = step_.accumulation == Accumulation::product;
    const bool has_cross =
        by_product && step_.action != Action::moments && tile_.row_states == nullptr;
    if (has_cross) tile_.totals[total_cross_before] += tile_dot(tile_.factor, tile_.numerator, k_);
    if (!by_product && step_.action != Action::moments) add_background();
    if (step_.changes_factor()) update();

    if (tile_.row_states != nullptr) {
      tile_.totals[total_active_rows] += sum_of(active_, R);
      return;
    }
    if (has_cross) tile_.totals[total_cross] += tile_dot(tile_.factor, tile_.numerator, k_);
    for (int j = 0; j < k_; ++j) {
      const T* f = tile_.factor + j * R;
      tile_.totals[sums_offset() + j] += sum_of(f, R);
      if (!step_.shape.has_gram) tile_.totals[squares_offset(step_.shape) + j] += tile_dot(f, f, 1);
    }
  }

 private:
  static constexpr int R = tile_rows<T>;

  void update() {
    const bool coordinate = step_.action == Action::coordinate;
    const bool extrapolates = tile_.previous != nullptr;
    if (coordinate && extrapolates) std::copy_n(tile_.factor, k_ * R, tile_.scratch);
    for (int sweep = 0; sweep < step_.sweeps; ++sweep) {
      std::fill_n(gain_, R, T{0});
      if (coordinate) {
        extrapolates || tile_.row_states != nullptr ? sweep_coordinates<false>()
                                                    : sweep_coordinates<true>();
      } else {
        sweep_multiplicative();
      }
      tile_.totals[total_gain] += sum_of(gain_, R);
      if (tile_.row_states != nullptr && !retire_converged_rows()) return;
    }
    if (extrapolates && coordinate) extrapolate_coordinates();
    if (extrapolates && !coordinate) extrapolate_multiplicative();
  }

  void times_gram(const T* gram_rows, int rows, const T* in, T* out) const {
    gemm<T>({gram_rows, tile_.fixed.pitch, 1, in, R, out, R, rows, R, k_});
  }

  void add_background() {
    if (tile_.background == Background::none) return;
    T* background = tile_.has_denominator ? tile_.scratch : tile_.denominator;
    if (tile_.background == Background::gram) {
      times_gram(tile_.fixed.gram, k_, tile_.factor, background);
    } else {
      for (int j = 0; j < k_; ++j) std::fill_n(background + j * R, R, tile_.fixed.sums[j]);
    }
    if (tile_.has_denominator) {
      T* HWY_RESTRICT denominator = tile_.denominator;
#pragma omp simd
      for (int i = 0; i < k_ * R; ++i) denominator[i] += background[i];
    }
    // A dense V has had the whole of its divergence summed, entry by entry.
    if (tile_.adds_background_loss) {
      tile_.totals[total_divergence] +=
          tile_dot(tile_.factor, tile_.denominator, k_) / step_.loss.beta();
    }
  }

  // Leaves the penalized denominator in place of the denominator.
  void sweep_multiplicative() {
    if (step_.accumulation == Accumulation::product) {
      times_gram(tile_.fixed.gram, k_, tile_.factor, tile_.denominator);
    }
    const RuleConstants<T> constants = step_.constants;
    T* HWY_RESTRICT factor = tile_.factor;
    const T* HWY_RESTRICT numerator = tile_.numerator;
    T* HWY_RESTRICT denominator = tile_.denominator;
    T* HWY_RESTRICT ratios = tile_.scratch;
    HWY_ALIGN T mass[R] = {};
    HWY_ALIGN T gain[R] = {};
    for (int j = 0; j < k_; ++j) {
#pragma omp simd
      for (int lane = 0; lane < R; ++lane) {
        const int i = j * R + lane;
        denominator[i] = penalized_denominator(factor[i], denominator[i], constants);
        ratios[i] = multiplicative_ratio(numerator[i], denominator[i], constants);
        mass[lane] += factor[i] * denominator[i];
      }
    }
    if (constants.exponent != 1) take_powers(ratios, k_ * R, constants.exponent);
    for (int j = first_; j < k_; ++j) {
#pragma omp simd
      for (int lane = 0; lane < R; ++lane) {
        const int i = j * R + lane;
        const T f = factor[i];
        const T stepped = f * ratios[i];
        const T next = active_[lane] > 0 ? stepped : f;
        gain[lane] += multiplicative_gain(f, next, numerator[i], denominator[i]);
        factor[i] = next;
      }
    }
    std::copy_n(mass, R, mass_);
    std::copy_n(gain, R, gain_);
  }

  // Coordinate j, the `place`-th of its block. One multiply has given the block its sums over
  // all other components, short of the block's own earlier ones, which have only just changed.
  template <int place, bool sums_slopes>
  HWY_INLINE void update_coordinate(int j, const T* HWY_RESTRICT others, T* HWY_RESTRICT slopes) {
    const T* gram_row = tile_.fixed.gram + j * tile_.fixed.pitch;
    const T inverse = tile_.fixed.inverse_curvatures[j];
    const T curvature = gram_row[j] + step_.constants.l2;
    const T l1 = step_.constants.l1;
    const T back1 = place > 0 ? gram_row[j - 1] : 0;
    const T back2 = place > 1 ? gram_row[j - 2] : 0;
    const T back3 = place > 2 ? gram_row[j - 3] : 0;
    T* HWY_RESTRICT f = tile_.factor + j * R;
    const T* HWY_RESTRICT b = tile_.numerator + j * R;
#pragma omp simd
    for (int lane = 0; lane < R; ++lane) {
      T sum = others[place * R + lane];
      if constexpr (place > 2) sum += back3 * f[lane - 3 * R];
      if constexpr (place > 1) sum += back2 * f[lane - 2 * R];
      if constexpr (place > 0) sum += back1 * f[lane - R];
      const T old = f[lane];
      const T minimum = coordinate_minimum(old, b[lane], sum, inverse, l1);
      const T next = active_[lane] > 0 ? minimum : old;
      gain_[lane] += coordinate_gain(old, next, curvature);
      if constexpr (sums_slopes) slopes[lane] += projected_slope(old, b[lane], sum, curvature, l1);
      f[lane] = next;
    }
  }

  template <bool sums_slopes>
  void sweep_coordinates() {
    static_assert(coordinate_block == 4);
    HWY_ALIGN T others[coordinate_block * R];
    HWY_ALIGN T slopes[R] = {};
    for (int j = first_; j < k_; j += coordinate_block) {
      const int count = smaller(k_ - j, coordinate_block);
      times_gram(tile_.fixed.gram_ahead + j * tile_.fixed.pitch, count, tile_.factor, others);
      update_coordinate<0, sums_slopes>(j, others, slopes);
      if (count > 1) update_coordinate<1, sums_slopes>(j + 1, others, slopes);
      if (count > 2) update_coordinate<2, sums_slopes>(j + 2, others, slopes);
      if (count > 3) update_coordinate<3, sums_slopes>(j + 3, others, slopes);
    }
    if constexpr (sums_slopes) tile_.totals[total_gradient] += sum_of(slopes, R);
  }

  // Returns whether any row goes on.
  bool retire_converged_rows() {
    HWY_ALIGN T size[R] = {};
    for (int j = 0; j < k_; ++j) {
      const T* HWY_RESTRICT f = tile_.factor + j * R;
      const T* HWY_RESTRICT numerator = tile_.numerator + j * R;
#pragma omp simd
      for (int lane = 0; lane < R; ++lane) size[lane] += f[lane] * numerator[lane];
    }
    const T tolerance = step_.constants.row_tolerance;
    T* HWY_RESTRICT states = tile_.row_states;
#pragma omp simd
    for (int lane = 0; lane < R; ++lane) {
      const T active = active_[lane];
      const T state = states[lane];
      active_[lane] = row_has_converged(gain_[lane], size[lane], tolerance) ? 0 : active;
      states[lane] = active_[lane] > 0 ? state : row_finished;
    }
    return sum_of(active_, R) > 0;
  }

  // `scratch` holds the factor from before the sweeps.
  void extrapolate_coordinates() {
    const RuleConstants<T> constants = step_.constants;
    const T weight = tile_.weight;
    T* HWY_RESTRICT factor = tile_.factor;
    T* HWY_RESTRICT previous = tile_.previous;
    const T* HWY_RESTRICT before = tile_.scratch;
    T* HWY_RESTRICT midpoint = tile_.scratch + k_ * R;
#pragma omp simd
    for (int i = first_ * R; i < k_ * R; ++i) {
      const T next = factor[i];
      factor[i] = extrapolate_step(next, previous[i], weight);
      previous[i] = next;
      midpoint[i] = T{0.5} * (before[i] + factor[i]);
    }
    std::copy_n(before, first_ * R, midpoint);
    times_gram(tile_.fixed.gram, k_, midpoint, tile_.denominator);
    const T* HWY_RESTRICT numerator = tile_.numerator;
    const T* HWY_RESTRICT product = tile_.denominator;
    HWY_ALIGN T change[R] = {};
    for (int j = first_; j < k_; ++j) {
#pragma omp simd
      for (int lane = 0; lane < R; ++lane) {
        const int i = j * R + lane;
        change[lane] += objective_change(before[i], factor[i], numerator[i], product[i], constants);
      }
    }
    tile_.totals[total_change] += sum_of(change, R);
  }

  void extrapolate_multiplicative() {
    T* HWY_RESTRICT factor = tile_.factor;
    T* HWY_RESTRICT previous = tile_.previous;
    const T* HWY_RESTRICT numerator = tile_.numerator;
    const T* HWY_RESTRICT penalized = tile_.denominator;
    HWY_ALIGN T slope[R] = {};
    for (int j = first_; j < k_; ++j) {
#pragma omp simd
      for (int lane = 0; lane < R; ++lane) {
        const int i = j * R + lane;
        const T next = factor[i];
        const T lifted = lift_from_zero(next, numerator[i], penalized[i], mass_[lane]);
        factor[i] = active_[lane] > 0 ? lifted : next;
        slope[lane] += (factor[i] - previous[i]) * (penalized[i] - numerator[i]);
      }
    }
    HWY_ALIGN T weights[R];
    for (int lane = 0; lane < R; ++lane) weights[lane] = active_[lane] * tile_.weight;
    for (int lane = 0; tile_.row_states != nullptr && lane < R; ++lane) {
      T& state = tile_.row_states[lane];
      const T next_state = next_row_weight(state, slope[lane]);
      weights[lane] = active_[lane] * smaller(state, next_state);
      state = active_[lane] > 0 ? next_state : state;
    }
    for (int j = first_; j < k_; ++j) {
#pragma omp simd
      for (int lane = 0; lane < R; ++lane) {
        const int i = j * R + lane;
        const T next = factor[i];
        factor[i] = extrapolate_ratio(next, previous[i], weights[lane]);
        previous[i] = next;
      }
    }
  }

  const TileStep<T>& tile_;
  const FusedStep<T>& step_;
  const int k_;
  const int first_;
  HWY_ALIGN T active_[R];  // one for a row that may change, otherwise zero
  HWY_ALIGN T gain_[R];
  HWY_ALIGN T mass_[R];
};

template <class T>
void apply(const TileStep<T>& tile) {
  TileUpdate<T>(tile).run();
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
