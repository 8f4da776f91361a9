#pragma once

#include <array>
#include <vector>

#include "cpu/accumulate.hpp"
#include "cpu/moments.hpp"
#include "cpu/operands.hpp"
#include "cpu/schedule.hpp"

namespace cunmf::cpu {

// A V this small stays in cache, where packing its panels on every pass would be a good part of
// the work, so each side keeps a packed copy.
inline constexpr Index most_packed_bytes = Index{512} << 10;

// Runs half steps of one shape. A tile's product, rule and Gram matrix are done while it is in
// cache, so B never reaches memory. All the room that they need is taken at construction.
template <class T>
class Stepper {
 public:
  Stepper(Executor& memory, const Team& team, const Kernels<T>& kernels,
          const Operands<T>& operands, const Workload& workload);

  // After V's values have changed.
  void repack();
  void run(const FusedStep<T>& step);
  void accumulate_into(const FusedStep<T>& step, Sums<T> sums);
  void apply(const FusedStep<T>& step, Sums<T> sums, RowRange rows);
  // `out` has the shape's width.
  void multiply(Side side, const T* G, T* out);

 private:
  // One thread's.
  struct Scratch {
    T* factor;  // these three hold a block of tiles
    T* numerator;
    T* denominator;
    T* work;  // for accumulate, and then for the rule
    T* gram;
  };

  // Where a chunk's rule gets its sums.
  struct Source {
    bool sliced = false;  // from accumulate_slices
    Sums<T> given;        // from the caller, for `rows`; if null, from the chunk's own pass
    RowRange rows;
  };

  static int index_of(Side side) { return side == Side::w ? 0 : 1; }
  [[nodiscard]] const Schedule& schedule(Side side) const { return schedules_[index_of(side)]; }
  [[nodiscard]] Scratch scratch(int thread) const;
  [[nodiscard]] Pass<T> make_pass(const FusedStep<T>& step, bool shares_sums) const;
  bool read_fixed(const FusedStep<T>& step);
  bool begin_pass(const FusedStep<T>& step, const Pass<T>& pass);
  void finish(const FusedStep<T>& step, const Pass<T>& pass, const Source& source);
  void load_factor(const Pass<T>& pass, Index first_tile, int tiles, T* to) const;
  void warm(const Pass<T>& pass, Index begin, Index end, int thread);
  void accumulate_slices(const Pass<T>& pass, const Schedule& plan);
  void fill_block(const Pass<T>& pass, const Schedule& plan, bool sliced, const Block<T>& block,
                  T* work) const;
  void accumulate_chunk(Side side, const Pass<T>& pass, bool sliced, Sums<T> sums, Index chunk,
                        int thread);
  void run_chunk(const FusedStep<T>& step, const Pass<T>& pass, const Source& source, Index chunk,
                 int thread);
  void update_tile(const FusedStep<T>& step, const Pass<T>& pass, Index tile, const Scratch& own,
                   const T* numerator, double* totals) const;
  void reduce(const FusedStep<T>& step, const Schedule& plan, int fit) const;

  const Team& team_;
  const Kernels<T>& kernels_;
  const Operands<T>& operands_;
  FactorShape shape_;
  std::array<Schedule, 2> schedules_;
  Index block_size_;
  Moments<T> moments_;
  Index scratch_size_;
  Index chunk_pitch_;
  Index slice_size_ = 0;
  std::array<Buffer<T>, 2> packed_;
  Buffer<T> scratch_;

  Buffer<T> slice_sums_;
  std::vector<double> slice_divergences_;
  Buffer<double> chunk_totals_;
  std::vector<Index> warmed_;  // one a thread: the first row of G that it has read in this pass
  std::vector<double> divergences_;  // one a fit: what was accumulated apart from the rule
};

}  // namespace cunmf::cpu
