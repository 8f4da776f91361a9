// Vector helpers. Like every -inl.hpp, this is included by kernels.cpp once an instruction set.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int lanes = static_cast<int>(hn::MaxLanes(Tag<T>{}));

template <class T>
HWY_INLINE double lane_sum(Vector<T> vector) {
  return hn::GetLane(hn::SumOfLanes(Tag<T>{}, vector));
}

// `count` is a multiple of the lanes in all of these.
template <class T>
HWY_INLINE double sum_of(const T* values, int count) {
  const Tag<T> d;
  Vector<T> sum = hn::Zero(d);
  for (int i = 0; i < count; i += lanes<T>) sum = hn::Add(sum, hn::LoadU(d, values + i));
  return lane_sum<T>(sum);
}

// Over `rows` rows of two tiles, with one running sum for each vector of a row.
template <class T>
HWY_INLINE double tile_dot(const T* a, const T* b, int rows) {
  const Tag<T> d;
  constexpr int vectors = tile_rows<T> / lanes<T>;
  Vector<T> sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  for (int i = 0; i < rows * vectors; i += 4) {
    CUNMF_UNROLL
    for (int v = 0; v < 4; ++v) {
      const int at = (i + v) * lanes<T>;
      sums[v] = hn::MulAdd(hn::LoadU(d, a + at), hn::LoadU(d, b + at), sums[v]);
    }
  }
  return lane_sum<T>(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

template <class T>
double wide_dot(const T* a, const T* b, int count) {
  const Tag<double> d;
  const hn::Rebind<T, Tag<double>> narrow;
  Vector<double> sum = hn::Zero(d);
  for (int i = 0; i < count; i += lanes<double>) {
    if constexpr (sizeof(T) == 4) {
      sum = hn::MulAdd(hn::PromoteTo(d, hn::LoadU(narrow, a + i)),
                       hn::PromoteTo(d, hn::LoadU(narrow, b + i)), sum);
    } else {
      sum = hn::MulAdd(hn::LoadU(narrow, a + i), hn::LoadU(narrow, b + i), sum);
    }
  }
  return lane_sum<double>(sum);
}

template <class T>
ValueSummary summarize(const T* values, Index count) {
  double sum = 0;
  double squares = 0;
  T max = 0;
  T invalid = 0;
  T positive = 0;
  T least = Precision<T>::most;
#pragma omp simd reduction(+ : sum, squares, invalid, positive) reduction(max : max) \
    reduction(min : least)
  for (Index i = 0; i < count; ++i) {
    const double wide = values[i];
    sum += wide;
    squares += wide * wide;
    max = larger(max, values[i]);
    invalid += is_valid(values[i]) ? T{0} : T{1};
    positive += values[i] > 0 ? T{1} : T{0};
    least = smaller(least, values[i] > 0 ? values[i] : Precision<T>::most);
  }
  return {.sum = sum,
          .squares = squares,
          .max = max,
          .invalid = invalid > 0,
          .positive = static_cast<Index>(positive),
          .least = positive > 0 ? least : DBL_MAX};
}

template <class T>
HWY_INLINE T filled_without_spread(const ColumnFill& fill, T source) {
  return filled_value({.scale = fill.scale, .offset = fill.offset}, source, 0);
}

template <class T>
void fill_row(const ColumnFill* fills, bool any_spread, const T* source, T* out, Index row,
              int cols) {
  if (source == nullptr) {
    std::fill_n(out, cols, T{0});
    source = out;
  }
  if (any_spread) {
#pragma omp simd
    for (int col = 0; col < cols; ++col) out[col] = filled_value(fills[col], source[col], row);
    return;
  }
#pragma omp simd
  for (int col = 0; col < cols; ++col) out[col] = filled_without_spread(fills[col], source[col]);
}

template <class T>
double rows_moved(const RowWatch<T>& watch, int fit, Index begin, Index end) {
  double moved = 0;
  for (Index row = begin; row < end; ++row) moved += row_movement(watch, fit, row);
  return moved;
}

template <class T>
void copy(const T* from, Index from_pitch, T* to, Index to_pitch, int rows, int cols) {
  const Tag<T> d;
  for (Index i = 0; i < rows; ++i) {
    int j = 0;
    for (; j + lanes<T> <= cols; j += lanes<T>) {
      hn::StoreU(hn::LoadU(d, from + i * from_pitch + j), d, to + i * to_pitch + j);
    }
    for (; j < cols; ++j) to[i * to_pitch + j] = from[i * from_pitch + j];
  }
}

template <class T>
void scale_values(T* values, Index pitch, int rows, int cols, double scale) {
  for (Index i = 0; i < rows; ++i) {
    T* row = values + i * pitch;
#pragma omp simd
    for (int j = 0; j < cols; ++j) row[j] = static_cast<T>(row[j] * scale);
  }
}

// Dealing out even and odd lanes log2(size) times transposes a square of any width.
template <class T, int size>
HWY_INLINE void transpose_square(const T* from, Index from_pitch, T* to, Index to_pitch) {
  const hn::CappedTag<T, size> d;
  hn::Vec<decltype(d)> rows[size];
  CUNMF_UNROLL
  for (int i = 0; i < size; ++i) rows[i] = hn::LoadU(d, from + i * from_pitch);
#if HWY_TARGET != HWY_SCALAR
  if constexpr (size > 1) {
    constexpr int stages = std::countr_zero(unsigned{size});
    CUNMF_UNROLL
    for (int stage = 0; stage < stages; ++stage) {
      hn::Vec<decltype(d)> dealt[size];
      CUNMF_UNROLL
      for (int i = 0; i < size / 2; ++i) {
        dealt[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
        dealt[i + size / 2] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
      }
      CUNMF_UNROLL
      for (int i = 0; i < size; ++i) rows[i] = dealt[i];
    }
  }
#endif
  CUNMF_UNROLL
  for (int i = 0; i < size; ++i) hn::StoreU(rows[i], d, to + i * to_pitch);
}

// In the largest squares that fit. The last of each axis overlaps the one before it, rather than
// leave a scalar edge.
template <class T, int size = lanes<T>>
void transpose(const T* from, Index from_pitch, T* to, Index to_pitch, int rows, int cols) {
  if constexpr (size > 1) {
    if (rows < size || cols < size) {
      return transpose<T, (size * sizeof(T) > 16 ? size / 2 : 1)>(from, from_pitch, to, to_pitch,
                                                                  rows, cols);
    }
  }
  for (int row = 0; row < rows; row += size) {
    for (int col = 0; col < cols; col += size) {
      const Index i = smaller(row, rows - size);
      const Index j = smaller(col, cols - size);
      transpose_square<T, size>(from + i * from_pitch + j, from_pitch, to + j * to_pitch + i,
                                to_pitch);
    }
  }
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
