// Every entry of a panel of V, for a loss that needs WH. A block of WH is formed in registers,
// turned into weights there, and added to the sums, so neither is ever stored.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

template <class Type, bool divergence, class T>
class PanelPass {
 public:
  static double run(const PanelEntries<T>& job) {
    if constexpr (Type::background == Background::sums) {
      if (job.denominator == nullptr) return strips<1>(job);
    }
    return strips<2>(job);
  }

 private:
  static constexpr int R = tile_rows<T>;
  static constexpr int strip = strip_vectors * lanes<T>;

  // The weights fill half the registers, or on AVX2 all of them, since fewer than eight sums would
  // wait on each other.
  static constexpr int block_depth(int outputs) {
    return block_vectors == 4 && outputs == 1 ? panel_step : panel_step / 2;
  }

  // Each strip has sums of its own, which makes long sums two-level, and so more accurate.
  template <int outputs>
  HWY_FLATTEN HWY_NOINLINE static double strips(const PanelEntries<T> job) {
    const Tag<T> d;
    constexpr int depth = block_depth(outputs);
    Terms<Type, divergence, T> terms(job.options);
    Prefetcher prefetcher(job.lookahead, job.span / strip * (job.depth / depth));
    T* const totals[] = {job.numerator, job.denominator};
    for (int i = 0; i < job.k * outputs * strip; i += lanes<T>) {
      hn::Store(hn::Zero(d), d, job.scratch + i);
    }
    for (int lane = 0; lane < job.span; lane += strip) {
      for (int p = 0; p < job.depth; p += depth) {
        prefetcher.step();
        add_block<outputs, depth>(job, lane, p, terms);
      }
      for (int j = 0; job.numerator != nullptr && j < job.k; ++j) {
        CUNMF_UNROLL
        for (int i = 0; i < outputs * strip_vectors; ++i) {
          T* sum = job.scratch + j * outputs * strip + i * lanes<T>;
          T* total = totals[i / strip_vectors] + j * R + lane + i % strip_vectors * lanes<T>;
          hn::Store(hn::Add(hn::Load(d, total), hn::Load(d, sum)), d, total);
          hn::Store(hn::Zero(d), d, sum);
        }
      }
    }
    return terms.sum();
  }

  template <int outputs, int depth>
  HWY_INLINE static void add_block(const PanelEntries<T>& job, int lane, int p,
                                   Terms<Type, divergence, T>& terms) {
    const Tag<T> d;
    constexpr int columns = outputs * strip_vectors;
    const Index pitch = job.fixed_pitch;
    const T* fixed = job.fixed + p * pitch;
    Vector<T> model[depth * strip_vectors];
    multiply_block<T, depth, strip_vectors>(
        {fixed, pitch, 1, job.factor + lane, R, nullptr, 0, depth, strip, job.k}, nullptr, model);

    Vector<T> weights[depth * columns];
    const T* data = job.V + p * job.pitch + lane;
    CUNMF_UNROLL
    for (int i = 0; i < depth * strip_vectors; ++i) {
      const int row = i / strip_vectors;
      const int v = i % strip_vectors;
      const EntryTerms<Lanes<T>> entry =
          terms.take(hn::LoadU(d, data + row * job.pitch + v * lanes<T>), model[i]);
      weights[row * columns + v] = entry.numerator.vector;
      if constexpr (outputs == 2) {
        weights[row * columns + strip_vectors + v] = entry.denominator.vector;
      }
    }
    if (job.numerator == nullptr) return;

    T* out = job.scratch;
    for (const T* end = fixed + job.k; fixed != end; ++fixed, out += outputs * strip) {
      Vector<T> sums[columns];
      CUNMF_UNROLL
      for (int v = 0; v < columns; ++v) sums[v] = hn::Load(d, out + v * lanes<T>);
      CUNMF_UNROLL
      for (int row = 0; row < depth; ++row) {
        const Vector<T> entry = hn::Set(d, fixed[row * pitch]);
        CUNMF_UNROLL
        for (int v = 0; v < columns; ++v) {
          sums[v] = hn::MulAdd(entry, weights[row * columns + v], sums[v]);
        }
      }
      CUNMF_UNROLL
      for (int v = 0; v < columns; ++v) hn::Store(sums[v], d, out + v * lanes<T>);
    }
  }
};

template <class T>
double panel_entries(const PanelEntries<T>& job) {
  return run_for_loss<PanelPass, T>(job);
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
