// Lee and Seung's Frobenius update on row-major rows. It treats every entry alike, so it needs none
// of a tile's three transposes, which cost more than the update itself.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

template <class T>
void update_rows(const TileStep<T>& tile) {
  constexpr int L = lanes<T>;
  const FactorShape shape = tile.step->shape;
  const RuleConstants<T> constants = tile.step->constants;
  const int rows = tile.rows;
  gemm<T>({tile.factor, shape.width, 1, tile.fixed.gram, tile.fixed.pitch, tile.denominator,
           shape.width, rows, shape.width, shape.k});
  for (int col = 0; col < shape.k; col += L) {
    T* HWY_RESTRICT factor = tile.factor + col;
    const T* HWY_RESTRICT numerator = tile.numerator + col;
    const T* HWY_RESTRICT denominator = tile.denominator + col;

    HWY_ALIGN T gain[L] = {};
    HWY_ALIGN T cross_before[L] = {};
    HWY_ALIGN T cross[L] = {};
    for (Index row = 0; row < rows; ++row) {
#pragma omp simd
      for (int lane = 0; lane < L; ++lane) {
        const Index i = row * shape.width + lane;
        const T f = factor[i];
        const T penalized = penalized_denominator(f, denominator[i], constants);
        const T next = f * multiplicative_ratio(numerator[i], penalized, constants);

        gain[lane] += multiplicative_gain(f, next, numerator[i], penalized);
        cross_before[lane] += f * numerator[i];
        cross[lane] += next * numerator[i];
        factor[i] = next;
      }
    }
    tile.totals[total_gain] += sum_of(gain, L);
    tile.totals[total_cross_before] += sum_of(cross_before, L);
    tile.totals[total_cross] += sum_of(cross, L);
  }
}

template <class T>
void apply_to_rows(const TileStep<T>& tile) {
  if (tile.step->action != Action::moments) update_rows(tile);
  const Tag<T> d;
  const FactorShape shape = tile.step->shape;
  for (int col = 0; col < shape.k; col += lanes<T>) {
    Vector<T> even = hn::Zero(d);
    Vector<T> odd = hn::Zero(d);
    for (Index row = 0; row < tile_rows<T>; row += 2) {
      even = hn::Add(even, hn::Load(d, tile.factor + row * shape.width + col));
      odd = hn::Add(odd, hn::Load(d, tile.factor + (row + 1) * shape.width + col));
    }
    HWY_ALIGN T sums[lanes<T>];
    hn::Store(hn::Add(even, odd), d, sums);
    for (int lane = 0; lane < smaller(lanes<T>, shape.k - col); ++lane) {
      tile.totals[sums_offset() + col + lane] += sums[lane];
    }
  }
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
