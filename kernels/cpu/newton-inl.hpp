// The Hessians of a tile's rows, and kernels/newton_row.hpp with a row in each lane.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

// A block of each row's Hessian, `rows` by one vector. An entry costs `rows` multiply-adds.
template <class T, int rows>
HWY_NOINLINE void add_outer_products(const Gather<T> job, Index cols, Index row_size, int top,
                                     int left) {
  const Tag<T> d;
  for (Index row = 0; row < job.V.rows; ++row) {
    Vector<T> sums[rows];
    CUNMF_UNROLL
    for (int r = 0; r < rows; ++r) sums[r] = hn::Zero(d);
    for (Index entry = job.V.offsets[row]; entry < job.V.ends[row]; ++entry) {
      const T* g = job.G + job.V.indices[entry] * job.pitch;
      const Vector<T> weighted = hn::Mul(hn::Set(d, job.V.values[entry]), hn::Load(d, g + left));
      CUNMF_UNROLL
      for (int r = 0; r < rows; ++r)
        sums[r] = hn::MulAdd(hn::Set(d, g[top + r]), weighted, sums[r]);
    }
    T* out = job.out + row * row_size + top * cols + left;
    const bool adds = job.add && row == 0;
    CUNMF_UNROLL
    for (int r = 0; r < rows; ++r) {
      hn::Store(adds ? hn::Add(sums[r], hn::Load(d, out + r * cols)) : sums[r], d, out + r * cols);
    }
  }
}

template <class T, int... counts>
constexpr auto outer_kernels(std::integer_sequence<int, counts...> /*counts*/) {
  return std::array{&add_outer_products<T, counts + 1>...};
}

// Sets each row's k × cols Hessian on and below its diagonal, and the sum of the curvatures after
// it. `job.add` is for the first row alone.
template <class T>
void gather_hessians(const Gather<T>& job, int k, int cols) {
  static constexpr auto kernels = outer_kernels<T>(std::make_integer_sequence<int, lanes<T>>{});
  for (int top = 0; top < k; top += lanes<T>) {
    for (int left = 0; left <= top; left += lanes<T>) {
      kernels[smaller(k - top, lanes<T>) - 1](job, cols, hessian_pitch<T>(k, cols), top, left);
    }
  }
  const Tag<T> d;
  for (Index row = 0; row < job.V.rows; ++row) {
    Vector<T> sum = hn::Zero(d);
    for (Index at = job.V.offsets[row]; at < job.V.ends[row]; at += lanes<T>) {
      sum = hn::Add(sum, hn::IfThenElseZero(hn::FirstN(d, job.V.ends[row] - at),
                                            hn::LoadU(d, job.V.values + at)));
    }
    T* out = job.out + row * hessian_pitch<T>(k, cols) + Index{k} * cols;
    sum = hn::SumOfLanes(d, sum);
    hn::Store(job.add && row == 0 ? hn::Add(sum, hn::Load(d, out)) : sum, d, out);
  }
}

template <class T>
HWY_FLATTEN void take_curvatures(const T* v, const T* y, T* out, int count,
                                 const TermOptions<T>& options) {
  const Tag<T> d;
  options.loss.visit([&]<class Type>(Type) HWY_ATTR {
    for (int i = 0; i < count; i += lanes<T>) {
      const Lanes<T> curvature = entry_curvature<Type, Lanes<T>>(
          hn::LoadU(d, v + i), hn::Load(d, y + i), static_cast<T>(options.loss.beta()),
          options.floors, options.background);
      hn::Store(curvature.vector, d, out + i);
    }
  });
}

// The Hessians are the curvatures times the products of each pair of G's columns.
template <class T>
void panel_hessians(const PanelEntries<T>& job, T* hessians) {
  constexpr int R = tile_rows<T>;
  const Tag<T> d;
  const Index pairs_pitch = triangle(job.k) + lanes<T>;
  T* curvatures = job.scratch;
  T* pairs = curvatures + job.depth * R;
  gemm<T>(
      {job.fixed, job.fixed_pitch, 1, job.factor, R, curvatures, R, job.depth, job.span, job.k});
  for (int p = 0; p < job.depth; ++p) {
    take_curvatures(job.V + p * job.pitch, curvatures + p * R, curvatures + p * R, job.span,
                    job.options);
    const T* g = job.fixed + p * job.fixed_pitch;
    for (int i = 0; i < job.k; ++i) {
      for (int j = 0; j <= i; j += lanes<T>) {
        hn::StoreU(hn::Mul(hn::Set(d, g[i]), hn::Load(d, g + j)), d,
                   pairs + p * pairs_pitch + triangle(i) + j);
      }
    }
    pairs[p * pairs_pitch + triangle(job.k)] = 1;
  }
  gemm<T>({pairs, 1, pairs_pitch, curvatures, R, hessians, R, static_cast<int>(triangle(job.k)) + 1,
           job.span, job.depth, true});
}

template <class T>
class NewtonLanes {
 public:
  using V = Lanes<T>;

  HWY_INLINE NewtonLanes(const NewtonTile<T>& tile, const NewtonRule<T>& rule, int lane)
      : lane_(lane),
        row(*tile.step, rule, tile.fit, of(tile.factor), {reinterpret_cast<V*>(tile.work)}) {
    row.load({of(tile.numerator), of(tile.denominator), of(tile.hessian), tile.background});
  }

  template <class Number>
  HWY_INLINE auto of(Number* matrix) const {
    using Item = std::conditional_t<std::is_const_v<Number>, const V, V>;
    return Strided<Item>{matrix != nullptr ? reinterpret_cast<Item*>(matrix + lane_) : nullptr,
                         tile_rows<T> / lanes<T>};
  }

 private:
  int lane_;

 public:
  NewtonRow<V, T> row;
};

template <class T>
HWY_FLATTEN void newton_update(const NewtonTile<T>& tile, const NewtonUpdate<T>& update) {
  const Tag<T> d;
  const FactorShape& shape = tile.step->shape;
  for (int lane = 0; lane < tile.rows; lane += lanes<T>) {
    const Lanes<T> mask = hn::IfThenElseZero(hn::FirstN(d, tile.rows - lane), hn::Set(d, 1));
    NewtonLanes<T> rows(tile, update.rule, lane);
    NewtonRow<Lanes<T>, T>& row = rows.row;
    row.update(update, rows.of(tile.previous), mask);
    if (tile.adds_background_loss) tile.totals[total_divergence] += lane_sum<T>(row.at_zero.vector);
    tile.totals[total_gain] += lane_sum<T>(row.gain.vector);
    if (update.rule.priors == nullptr) continue;
    tile.totals[total_curvature] += lane_sum<T>((mask * row.curvature).vector);
    tile.totals[total_blurred] += lane_sum<T>(row.blurred.vector);
    for (int j = 0; j < shape.k; ++j) {
      const Lanes<T> slack = mask * row.slack[j];
      tile.totals[sums_offset() + j] += lane_sum<T>(slack.vector);
      tile.totals[squares_offset(shape) + j] += lane_sum<T>((slack * row.curvature).vector);
    }
  }
}

template <class T>
HWY_FLATTEN void newton_solve(const NewtonTile<T>& tile, const NewtonSolve<T>& solve, T* states) {
  const Tag<T> d;
  for (int lane = 0; lane < tile.rows; lane += lanes<T>) {
    HWY_ALIGN T open[lanes<T>];
    for (int i = 0; i < lanes<T>; ++i) {
      open[i] = lane + i < tile.rows && is_row_open(solve, states[lane + i]) ? 1 : 0;
    }
    const Lanes<T> mask = hn::Load(d, open);
    if (!any_positive(mask)) continue;
    NewtonLanes<T> rows(tile, solve.rule, lane);
    const Lanes<T> next =
        rows.row.solve(solve, rows.of(tile.previous), hn::Load(d, states + lane), mask);
    hn::Store(next.vector, d, states + lane);
    tile.totals[total_active_rows] += lane_sum<T>(if_positive(next + 1, mask, Lanes<T>{0}).vector);
  }
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
