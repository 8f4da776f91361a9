// The CUDA back end: the calls that do not read V.
#if __has_include(<nvtx3/nvToolsExt.h>)  // conda's toolkit comes in parts
#include <nvtx3/nvToolsExt.h>
#define CUNMF_HAS_NVTX
#endif

#include <climits>
#include <cstdlib>
#include <string>

#include "backends.hpp"
#include "cuda/row_block.cuh"
#include "kernels/cuda/entrywise.cuh"

namespace cunmf::gpu {
namespace {

// Whether walking down columns is nearer to memory order than walking along rows.
template <class T>
bool runs_down_columns(const DenseView<T>& view) {
  return view.rows > 1 && (view.cols == 1 || std::abs(view.row_stride) < std::abs(view.col_stride));
}

template <class T>
class CudaBackend final : public Backend<T> {
 public:
  CudaBackend(const Options& options, const void* device_data, const Tuning& tuning)
      : context_(options, device_data), blas_(context_, options.allow_tf32), tuning_(tuning) {
    const CurrentGpu current(context_.gpu());
    check(current.status(), "choosing the GPU");
    // A build for other architectures is found out here, while the CPU can still be chosen.
    const int built_for = load(copy_scaled<T>).ptxVersion;
    context_.allow_early_launches(built_for >= 90 && tuning.overlap_launches);
  }

  [[nodiscard]] std::string name() const override {
    return "cuda:" + std::to_string(context_.gpu());
  }
  [[nodiscard]] Memory memory() const override { return Memory::device; }
  [[nodiscard]] Padding padding() const override { return {quad, 1}; }

  [[nodiscard]] std::shared_ptr<void> enter() override {
    auto current = std::make_shared<CurrentGpu>(context_.gpu());
    check(current->status(), "choosing the GPU");
    return current;
  }

#ifdef CUNMF_HAS_NVTX
  [[nodiscard]] std::shared_ptr<void> mark(const char* phase) override {
    nvtxRangePushA(phase);
    return {nullptr, [](void*) { nvtxRangePop(); }};
  }
#endif

  void* allocate(std::size_t bytes) override { return context_.allocate(bytes); }
  void deallocate(void* pointer, std::size_t bytes) noexcept override {
    context_.deallocate(pointer, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    context_.copy(to, from, bytes);
  }
  void clear(void* pointer, std::size_t bytes) override { context_.clear(pointer, bytes); }
  void add(float* to, const float* from, Index count) override { add_array(to, from, count); }
  void add(double* to, const double* from, Index count) override { add_array(to, from, count); }
  void wait() override { context_.wait(); }
  void release_idle_memory() override { context_.release_idle_memory(); }

  void control(const Control& control) override {
    launch_early(context_, control_fits, grid_for(control.fit_count), control);
  }

  StructureCheck check_structure(const MatrixView<T>& V) override {
    context_.check_reachable(V.offsets.data);
    if (V.stored > 0) context_.check_reachable(V.indices.data);
    return gpu::check_structure(context_, structure_of(V));
  }

  std::unique_ptr<RowBlock<T>> bind(const MatrixView<T>& V, bool both_sides) override {
    summary_parts();  // a plan's enqueued calls need it
    return std::make_unique<CudaBlock<T>>(context_, blas_, V, both_sides, tuning_);
  }

  [[nodiscard]] std::size_t workspace_bytes(const MatrixView<T>& V, const Workload& workload,
                                            int widest) const override {
    const Extent extent = Operand<T>::largest_extent(context_, V, workload, tuning_);
    widest = std::max(widest, workload.shape.width);
    const std::size_t running = HalfSteps<T>::bytes(context_, extent, workload, tuning_) +
                                NewtonSteps<T>::bytes(context_, extent, workload, tuning_) +
                                set_up_bytes(extent, widest);
    const std::size_t always = blas_.workspace_bytes() + bytes_for<ValueSummary>(summary_blocks());
    if (!V.is_sparse()) return always + running;
    const MemoryNeed sparse = SparseOperand<T>::memory(context_, V, workload.both_sides, tuning_);
    const std::size_t copy =
        bytes_for<T>(Operand<T>::dense_copy_length(context_, V, workload, tuning_));
    return always + sparse.kept + std::max(sparse.passing, copy + running);
  }

  void gram(Tall<const T> F, double* host_gram) override {
    const FactorShape shape = one_fit(F.cols, F.width, true);
    Moments<double> moments(context_, shape, F.rows, INT_MAX);
    const Buffer<double> totals = make_buffer<double>(context_, totals_length(shape));
    moments.run(blas_, F.data, F.rows, shape, nullptr, totals.get(), nullptr);
    context_.copy(host_gram, totals.get() + gram_offset(shape),
                  bytes_for<double>(Index{F.cols} * F.cols));
    context_.wait();
  }

  void mix(Tall<const T> F, const T* host_mixer, Tall<T> out) override {
    const Buffer<T> mixer = upload(context_, host_mixer, Index{F.cols} * out.width);
    blas_.multiply<T>(by_rows(out.data, out.rows, out.width, out.width),
                      by_rows(F.data, F.rows, F.cols, F.width),
                      by_rows(mixer.get(), F.cols, out.width, out.width));
  }

  void weigh_rows(Tall<const T> F, const T* host_sizes, double exponent, Tall<T> out) override {
    const Buffer<T> sizes = upload(context_, host_sizes, F.cols);
    launch(context_, weigh_each_row<T>, grid_for(F.rows), by_rows(F.data, F.rows, F.cols, F.width),
           sizes.get(), exponent, by_rows(out.data, out.rows, out.cols, out.width));
  }

  void fill(DenseView<T> out, DenseView<const T> source, const ColumnFill* host_fills) override {
    if (out.rows == 0 || out.cols == 0) return;
    const Buffer<ColumnFill> fills = upload(context_, host_fills, out.cols);
    launch(context_, fill_columns<T>, stride_grid(context_, out.rows * out.cols), out, source,
           fills.get());
  }

  void summarize(DenseView<const T> values, bool allow_nan, ValueSummary* summary) override {
    const Index entries = values.rows * values.cols;
    const Grid grid = stride_grid(context_, entries / 8);
    const bool transposed = runs_down_columns(values);
    if (entries > 0) {
      context_.check_reachable(values.data);
      launch(context_, summarize_values<T>, grid.sharing<ValueSummary>(),
             transposed ? values.transposed() : values, transposed, allow_nan, summary_parts());
    }
    const Grid last{1, power_of_two(grid.blocks, 1, 256)};
    launch(context_, add_summaries, last.sharing<ValueSummary>(), summary_parts(),
           entries > 0 ? static_cast<int>(grid.blocks) : 0, summary);
  }

  void copy_matrix(DenseView<T> to, DenseView<const T> from, double scale) override {
    if (to.rows == 0 || to.cols == 0) return;
    context_.check_reachable(to.data);
    context_.check_reachable(from.data);
    const bool transposed = runs_down_columns(to);
    launch(context_, copy_scaled<T>, stride_grid(context_, to.rows * to.cols),
           transposed ? to.transposed() : to, transposed ? from.transposed() : from, scale);
  }

  void rebalance(const Control& control, Tall<T> W, Tall<T> Ht) override {
    const Index entries = (W.rows + Ht.rows) * control.shape.k;
    launch_early(context_, rebalance_factors<T>,
                 stride_grid(context_, entries / 16, control.fit_count), control, W.data, W.rows,
                 Ht.data, Ht.rows);
  }

  void shuffle(const Shuffle& shuffle, Tall<T> F) override {
    launch(context_, shuffle_factor<T>, stride_grid(context_, F.rows, shuffle.shape.fits), shuffle,
           F.data, F.rows);
  }

  void compare_rows(const RowWatch<T>& watch) override {
    const Grid grid =
        grid_for(std::min(watch.rows, Index{most_watch_parts} * block_threads), watch.shape.fits);
    launch_early(context_, move_rows<T>, grid.sharing<double>(), watch);
    launch_early(context_, add_movement<T>, list_grid(1, grid.blocks, watch.shape.fits), watch,
                 grid.blocks);
  }

 private:
  template <class Number>
  void add_array(Number* to, const Number* from, Index count) {
    launch(context_, add_entries<Number>, stride_grid(context_, count), to, from, count);
  }

  [[nodiscard]] Index summary_blocks() const { return stride_grid(context_, INT64_MAX).blocks; }

  // Made on first use, so that asking for the workspace's size allocates nothing.
  ValueSummary* summary_parts() {
    if (!summary_parts_) summary_parts_ = make_buffer<ValueSummary>(context_, summary_blocks());
    return summary_parts_.get();
  }

  // The most that one set-up call on tall matrices holds.
  [[nodiscard]] std::size_t set_up_bytes(const Extent& V, int widest) const {
    std::size_t gram_bytes = 0;
    const Index slots = std::max(V.counts[0].slots, V.counts[1].slots) * widest;
    for (int k = 1; k <= widest; ++k) {  // fewer columns may be cut into more slices
      const FactorShape shape = one_fit(k, widest, true);
      gram_bytes = std::max(
          gram_bytes,
          Moments<double>::bytes(context_, shape, std::max(V.rows[0], V.rows[1]), INT_MAX) +
              bytes_for<double>(totals_length(shape)));
    }
    return std::max({gram_bytes, bytes_for<T>(slots), bytes_for<T>(Index{widest} * widest),
                     bytes_for<ColumnFill>(widest),
                     SparseOperand<T>::residual_bytes(V.counts[0].pieces, widest)});
  }

  mutable Context context_;
  mutable Blas blas_;
  Tuning tuning_;
  Buffer<ValueSummary> summary_parts_;
};

}  // namespace

template <class T>
std::unique_ptr<Backend<T>> make_backend(const Options& options, const void* device_data,
                                         const Tuning& tuning) {
  return std::make_unique<CudaBackend<T>>(options, device_data, tuning);
}

template std::unique_ptr<Backend<float>> make_backend(const Options&, const void*, const Tuning&);
template std::unique_ptr<Backend<double>> make_backend(const Options&, const void*, const Tuning&);

}  // namespace cunmf::gpu

namespace cunmf {

template <class T>
std::unique_ptr<Backend<T>> make_cuda_backend(const Options& options, const void* device_data) {
  return gpu::make_backend<T>(options, device_data, {});
}

template std::unique_ptr<Backend<float>> make_cuda_backend(const Options&, const void*);
template std::unique_ptr<Backend<double>> make_cuda_backend(const Options&, const void*);

}  // namespace cunmf
