// Sparse products. Each stored entry reads 8 bytes in sequence and gathers one row of G, which is
// what sets the pace; the rows are asked for well ahead, across the ends of V's rows.

HWY_BEFORE_NAMESPACE();
namespace cunmf::cpu::HWY_NAMESPACE {

inline constexpr int gather_vectors = 8;
// Sums begin again this often, so that a row of millions keeps its accuracy.
inline constexpr Index gather_run = 2048;

template <class T>
struct Gather {
  SparseRows<T> V;
  const T* G;
  T* out;
  Index pitch;
  bool add;
  bool prefetch;
  const T* factor = nullptr;
};

// Far enough to cover a miss, near enough that the lines in flight fit the queue.
constexpr int entries_ahead(int row_bytes) {
  return row_bytes <= 64 ? 32 : 24;
}

template <class T, int vectors, bool to_write = false>
HWY_INLINE void prefetch_row(const T* row) {
  CUNMF_UNROLL
  for (int byte = 0; byte < vectors * lanes<T> * int{sizeof(T)}; byte += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(row) + byte, to_write);
  }
}

// The gathers crowd out the processor's own look-ahead on V's two streams.
inline constexpr Index stream_ahead = 256;

template <class T>
HWY_INLINE void prefetch_entry(const SparseRows<T>& V, Index entry) {
  __builtin_prefetch(V.indices + entry);
  __builtin_prefetch(V.values + entry);
}

// A narrow row has too few sums to hide a multiply-add's latency, so entries are taken several at
// a time, each with sums of its own.
template <class T, int vectors, bool prefetch>
class RowSums {
 public:
  static constexpr int ways = vectors == 1 ? 4 : (vectors <= 3 ? 2 : 1);

  RowSums(const Gather<T>& job, Index col) : V_(job.V), G_(job.G + col), pitch_(job.pitch) {}

  // out = the sum over entries [entry, stop), or out += that.
  HWY_INLINE void put(Index entry, Index stop, bool add, T* out) {
    const Tag<T> d;
    CUNMF_UNROLL
    for (int i = 0; i < ways * vectors; ++i) sums_[i] = hn::Zero(d);
    for (; entry + (ways > 1 ? ways : 0) < stop; entry += ways) {
      prefetch_entry(V_, entry + stream_ahead);
      CUNMF_UNROLL
      for (int way = 0; way < ways; ++way) take(way, entry + way, V_.values[entry + way]);
    }
    if constexpr (ways > 1) take_last(entry, stop - entry);
    CUNMF_UNROLL
    for (int v = 0; v < vectors; ++v) {
      Vector<T> sum = sums_[v];
      CUNMF_UNROLL
      for (int way = 1; way < ways; ++way) sum = hn::Add(sum, sums_[way * vectors + v]);
      if (add) sum = hn::Add(sum, hn::Load(d, out + v * lanes<T>));
      hn::Store(sum, d, out + v * lanes<T>);
    }
  }

 private:
  // The entries that follow fill the last step, with no weight, since a branch on how many are
  // left would be mispredicted in most rows.
  HWY_INLINE void take_last(Index entry, Index left) {
    static constexpr T ones_then_zeros[8] = {1, 1, 1, 1};
    if (!prefetch && entry + ways > V_.stored) {
      CUNMF_UNROLL
      for (int way = 0; way < ways; ++way) {
        if (way < left) take(way, entry + way, V_.values[entry + way]);
      }
      return;
    }
    CUNMF_UNROLL
    for (int way = 0; way < ways; ++way) {
      take(way, entry + way, V_.values[entry + way] * ones_then_zeros[4 - left + way]);
    }
  }

  HWY_INLINE void take(int way, Index entry, T value) {
    const Tag<T> d;
    constexpr int ahead = entries_ahead(vectors * lanes<T> * sizeof(T));
    if constexpr (prefetch) prefetch_row<T, vectors>(G_ + V_.indices[entry + ahead] * pitch_);
    const T* gathered = G_ + V_.indices[entry] * pitch_;
    CUNMF_UNROLL
    for (int v = 0; v < vectors; ++v) {
      Vector<T>& sum = sums_[way * vectors + v];
      sum = hn::MulAdd(hn::Set(d, value), hn::Load(d, gathered + v * lanes<T>), sum);
    }
  }

  SparseRows<T> V_;
  const T* G_;
  Index pitch_;
  Vector<T> sums_[ways * vectors];
};

// In a slice, each row's entries lie apart from the last row's.
template <class T>
HWY_INLINE void prefetch_slice(const SparseRows<T>& V, Index row_in_hand) {
  const Index row = smaller(row_in_hand + 3, V.rows - 1);
  CUNMF_UNROLL
  for (int ahead = 0; ahead < 48; ahead += 16) {
    prefetch_entry(V, smaller(V.offsets[row] + ahead, V.ends[row]));
  }
}

template <class T, int vectors, bool prefetch>
HWY_NOINLINE void gather_rows(const Gather<T> job, Index col) {
  RowSums<T, vectors, prefetch> sums(job, col);
  for (Index row = 0; row < job.V.rows; ++row) {
    Index entry = job.V.offsets[row];
    const Index end = job.V.ends[row];
    if (job.V.is_slice()) prefetch_slice(job.V, row);
    if (job.factor != nullptr) prefetch_row<T, vectors, true>(job.factor + row * job.pitch + col);
    bool add = job.add;
    do {
      const Index stop = smaller(end, entry + gather_run);
      sums.put(entry, stop, std::exchange(add, true), job.out + row * job.pitch + col);
      entry = stop;
    } while (entry < end);
  }
}

template <class T, int... shapes>
constexpr auto gather_kernels(std::integer_sequence<int, shapes...> /*shapes*/) {
  return std::array{&gather_rows < T, shapes / 2 + 1, shapes % 2 == 1 > ...};
}

template <class T>
bool has_room_to_look_ahead(const SparseRows<T>& V) {
  return V.ends[V.rows - 1] + entries_ahead(0) + 16 <= V.stored;
}

template <class T>
void gather(const Gather<T>& job, int cols) {
  static constexpr auto kernels =
      gather_kernels<T>(std::make_integer_sequence<int, 2 * gather_vectors>{});
  for (int col = 0; col < cols; col += gather_vectors * lanes<T>) {
    const int vectors = smaller((cols - col) / lanes<T>, gather_vectors);
    kernels[2 * (vectors - 1) + (job.prefetch ? 1 : 0)](job, col);
  }
}

template <class T>
void sparse_product(const SparseProduct<T>& job) {
  // The processor keeps enough one-line rows in flight by itself.
  const bool prefetch = !job.V.is_slice() && (!job.is_near || job.width * sizeof(T) > 64);
  gather<T>({job.V, job.G, job.out, job.width, false, prefetch && has_room_to_look_ahead(job.V),
             job.factor},
            job.width);
}

}  // namespace cunmf::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
