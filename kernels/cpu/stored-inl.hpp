// A sparse V's stored entries, for a loss that needs WH. WH is sampled for a group of entries, and
// the same rows of G are then gathered with the loss's weights.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

// Entries in hand at once: their rows of G are still in the first-level cache for the second pass.
inline constexpr int max_group = 256;

// The model at a group's entries. `owners` holds each entry's offset into the factor.
template <class T>
struct Sample {
  const T* factor;
  const T* fixed;
  const std::int32_t* owners;
  const std::int32_t* indices;
  const std::int32_t* upcoming;  // indices whose rows are to be asked for
  Index pitch;
  int cols;
};

// The products of `count` entries, folded until each entry has lanes / count partial sums.
// With `vectors` zero, the width is read at run time.
template <class T, int vectors, int count>
HWY_INLINE Vector<T> folded_products(const Sample<T>& job, int first) {
  const Tag<T> d;
  if constexpr (count == 1) {
    const T* own = job.factor + job.owners[first];
    const T* gathered = job.fixed + job.indices[first] * job.pitch;
    const T* upcoming = job.fixed + job.upcoming[first] * job.pitch;
    Vector<T> sum = hn::Mul(hn::Load(d, own), hn::Load(d, gathered));
    __builtin_prefetch(upcoming);
    const int cols = vectors > 0 ? vectors * lanes<T> : job.cols;
    for (int col = lanes<T>; col < cols; col += lanes<T>) {
      if (col * sizeof(T) % 64 == 0) __builtin_prefetch(upcoming + col);
      sum = hn::MulAdd(hn::Load(d, own + col), hn::Load(d, gathered + col), sum);
    }
    return sum;
  } else {
#if HWY_TARGET != HWY_SCALAR
    const Vector<T> low = folded_products<T, vectors, count / 2>(job, first);
    const Vector<T> high = folded_products<T, vectors, count / 2>(job, first + count / 2);
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
#endif
  }
}

template <class T, int vectors>
HWY_NOINLINE void sample_model(const Sample<T> job, int count, T* model) {
  for (int first = 0; first < count; first += lanes<T>) {
    hn::Store(folded_products<T, vectors, lanes<T>>(job, first), Tag<T>{}, model + first);
  }
}

// A group is whole rows, or a piece cut at a fixed distance from its row's start, so that a row's
// rounding does not depend on its neighbours.
template <class T>
double sparse_entries(const SparseEntries<T>& job) {
  const SparseRows<T>& V = job.V;
  const int capacity = std::clamp(24'576 / (job.cols * int{sizeof(T)}) / 16 * 16, 32, max_group);
  constexpr int room = max_group + 16;
  HWY_ALIGN std::int32_t owners[room];
  HWY_ALIGN std::int32_t copied_indices[room + entries_ahead(0)] = {};
  HWY_ALIGN T data[room];
  HWY_ALIGN T model[room];
  HWY_ALIGN T weights[room];
  HWY_ALIGN T curvatures[room + 16] = {};
  Index bounds[tile_rows<T> + 1] = {0};
  // In a slice, and at the end of V, there is nothing to read on into.
  const bool in_place = !V.is_slice() && has_room_to_look_ahead(V);
  double divergence = 0;

  Index row = 0;
  for (Index next = V.offsets[0]; row < V.rows;) {
    const Index first_row = row;
    const Index begin = next;
    int count = 0;
    int pieces = 0;
    while (row < V.rows) {
      next = larger(next, V.offsets[row]);
      const Index left = V.ends[row] - next;
      const int length = static_cast<int>(smaller<Index>(left, capacity));
      if (count + length > capacity) break;
      const auto owner = static_cast<std::int32_t>(row * job.pitch);
      for (int i = 0; i < length; i += 16) std::fill_n(owners + count + i, 16, owner);
      if (!in_place) {
        prefetch_slice(V, row);
        std::copy_n(V.indices + next, length, copied_indices + count);
        std::copy_n(V.values + next, length, data + count);
      }
      count += length;
      next += length;
      bounds[++pieces] = count;
      if (length < left) break;
      ++row;
    }
    // The padding is missing entries, which add nothing.
    const int padded = static_cast<int>(round_up(count, lanes<T>));
    const std::int32_t* indices = in_place ? V.indices + begin : copied_indices;
    const std::int32_t* upcoming = indices + entries_ahead(job.cols * sizeof(T));
    if (in_place) copy<T>(V.values + begin, 0, data, 0, 1, padded);
    std::fill_n(owners + count, 16, 0);
    std::fill_n(data + count, 16, std::numeric_limits<T>::quiet_NaN());
    for (int at = 0; at < count; at += 8) prefetch_entry(V, begin + stream_ahead + at);

    const Sample<T> sample{job.factor, job.fixed, owners, indices, upcoming, job.pitch, job.cols};
    if (job.cols == lanes<T>) {
      sample_model<T, 1>(sample, padded, model);
    } else if (job.cols == 2 * lanes<T>) {
      sample_model<T, 2>(sample, padded, model);
    } else {
      sample_model<T, 0>(sample, padded, model);
    }
    std::fill_n(model + count, 16, T{0});
    if (job.hessians != nullptr) {
      take_curvatures(data, model, curvatures, padded, job.options);
      gather_hessians<T>({{bounds, indices, curvatures, padded, pieces},
                          job.fixed,
                          job.hessians + first_row * hessian_pitch<T>(job.k, job.cols),
                          job.pitch,
                          begin > V.offsets[first_row],
                          false},
                         job.k, job.cols);
    }
    divergence +=
        run_for_loss<RunOfTerms, T>(EntryRun<T>{data, model, weights, padded, job.options});

    const Index at = first_row * job.pitch;
    gather<T>({{bounds, indices, weights, padded, pieces},
               job.fixed,
               job.numerator + at,
               job.pitch,
               true,
               false},
              job.cols);
    if (job.denominator != nullptr) {
      gather<T>({{bounds, indices, model, padded, pieces},
                 job.fixed,
                 job.denominator + at,
                 job.pitch,
                 true,
                 false},
                job.cols);
    }
  }
  return divergence;
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
