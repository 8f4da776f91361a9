// The CUDA back end: the seam's calls, handed to the parts that do them.
#include <nvtx3/nvToolsExt.h>

#include <climits>
#include <cstdlib>
#include <string>

#include "backends.hpp"
#include "cuda/graph.hpp"
#include "cuda/half_steps.cuh"
#include "kernels/cuda/entrywise.cuh"

namespace cunmf::gpu {
namespace {

// Whether walking down columns is nearer to memory order than walking along rows.
template <class T>
bool runs_down_columns(const DenseView<T>& view) {
  return view.rows > 1 && (view.cols == 1 || std::abs(view.row_stride) < std::abs(view.col_stride));
}

FactorShape one_fit(int k, int width, bool has_gram) {
  return {k, 1, width, width, has_gram};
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
    context_.set_features({built_for >= 80, built_for >= 90 && tuning.overlap_launches});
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

  [[nodiscard]] std::shared_ptr<void> mark(const char* phase) override {
    nvtxRangePushA(phase);
    return {nullptr, [](void*) { nvtxRangePop(); }};
  }

  void* allocate(std::size_t bytes) override { return context_.allocate(bytes); }
  void deallocate(void* pointer, std::size_t bytes) noexcept override {
    context_.deallocate(pointer, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    context_.copy(to, from, bytes);
  }
  void clear(void* pointer, std::size_t bytes) override { context_.clear(pointer, bytes); }
  void wait() override { context_.wait(); }
  void release_idle_memory() override { context_.release_idle_memory(); }

  void control(const Control& control) override {
    launch_early(context_, control_fits, grid_for(control.fit_count), control);
  }

  // The graph has V's address built in, and cannot be launched into the caller's own capture. In
  // either case the body is enqueued launch by launch, which gives the same bits.
  Loop make_loop(std::function<void()> body) override {
    const Graph graph = tuning_.graphs ? Graph(context_, body) : Graph();
    return [this, graph, body = std::move(body), recorded = V_->values()](Index times) {
      const bool replay =
          graph.is_recorded() && V_->values() == recorded && !context_.is_capturing();
      for (Index i = 0; i < times; ++i) replay ? graph.launch(context_.stream()) : body();
    };
  }

  StructureCheck check_structure(const MatrixView<T>& V) override {
    context_.check_reachable(V.offsets.data);
    if (V.stored > 0) context_.check_reachable(V.indices.data);
    return gpu::check_structure(context_, structure_of(V));
  }

  void bind(const MatrixView<T>& V, bool both_sides) override {
    steps_.reset();
    V_.emplace(context_, blas_, V, both_sides, tuning_);
  }

  void reserve(const Workload& workload) override {
    blas_.reserve();
    summary_parts();
    // A transform's first step is by KL, whatever the loss.
    load(entries_kernel<T>(workload.missing != Missing::error, workload.shape.k));
    load(join_pieces<T>);
    steps_.reset();
    V_->reserve(workload);
    steps_.emplace(context_, blas_, *V_, workload, tuning_);
  }

  [[nodiscard]] bool rounds_early() const override { return steps_->rounds_early(); }

  [[nodiscard]] std::size_t workspace_bytes(const MatrixView<T>& V, const Workload& workload,
                                            int widest) const override {
    const Extent extent = Operand<T>::largest_extent(context_, V, workload, tuning_);
    widest = std::max(widest, workload.shape.width);
    const std::size_t running = HalfSteps<T>::bytes(context_, blas_, extent, workload, tuning_) +
                                set_up_bytes(extent, widest);
    const std::size_t always = blas_.workspace_bytes() + bytes_for<ValueSummary>(summary_blocks());
    if (!V.is_sparse()) return always + running;
    const MemoryNeed sparse = SparseOperand<T>::memory(context_, V, workload.both_sides, tuning_);
    const std::size_t copy =
        bytes_for<T>(Operand<T>::dense_copy_length(context_, V, workload, tuning_));
    return always + sparse.kept + std::max(sparse.passing, copy + running);
  }

  // By 512 columns V's own traffic and the launches are a small part of an iteration.
  [[nodiscard]] int batch_size(int k, std::size_t bytes_per_fit) const override {
    const int width = quad * quads_in(k);
    const Extent extent = V_->extent();
    const Index rows = std::max(extent.rows[0], extent.rows[1]) +
                       std::max(extent.counts[0].slots, extent.counts[1].slots);
    const std::size_t each = bytes_per_fit + bytes_for<T>(2 * rows * width);
    const std::size_t room = context_.free_bytes() / 2 / each;
    return static_cast<int>(std::clamp<std::size_t>(room, 1, std::max(512 / k, 1)));
  }

  void multiply(Side side, Tall<const T> G, Tall<T> out) override {
    const Index length = V_->extent().slot_entries(products(), static_cast<int>(side), out.width);
    T* spare = steps_ ? steps_->spare(length) : nullptr;
    const Buffer<T> own = make_buffer<T>(context_, spare != nullptr ? 0 : length);
    V_->multiply(side, G.data, one_fit(out.cols, out.width, false), nullptr,
                 {out.data, spare != nullptr ? spare : own.get()});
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

  void fill(DenseView<T> out, DenseView<const T> source, const ColumnFill* host_fills) override {
    if (out.rows == 0 || out.cols == 0) return;
    const Buffer<ColumnFill> fills = upload(context_, host_fills, out.cols);
    launch(context_, fill_columns<T>, stride_grid(context_, out.rows * out.cols), out, source,
           fills.get());
  }

  StoredResidual stored_residual(Tall<const T> W, Tall<const T> Ht) override {
    return V_->sparse().residual(W, Ht);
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

  void rebind_values(const T* values) override {
    context_.check_reachable(values);
    V_->rebind(values);
  }

  void settle_values() override { V_->settle(); }

  void half_step(const HalfStep<T>& step) override { steps_->run(step); }

  void rebalance(const Control& control, Tall<T> W, Tall<T> Ht) override {
    const Index entries = (W.rows + Ht.rows) * control.shape.k;
    launch_early(context_, rebalance_factors<T>,
                 stride_grid(context_, entries / 16, control.fit_count), control, W.data, W.rows,
                 Ht.data, Ht.rows);
  }

 private:
  [[nodiscard]] Index summary_blocks() const { return stride_grid(context_, INT64_MAX).blocks; }

  [[nodiscard]] DenseProducts<T> products() const { return {context_, blas_, tuning_}; }

  // Made on first use, so that asking for the workspace's size allocates nothing.
  ValueSummary* summary_parts() {
    if (!summary_parts_) summary_parts_ = make_buffer<ValueSummary>(context_, summary_blocks());
    return summary_parts_.get();
  }

  // The most that one set-up call on tall matrices holds.
  [[nodiscard]] std::size_t set_up_bytes(const Extent& V, int widest) const {
    std::size_t gram_bytes = 0;
    Index slots = 0;
    for (int k = 1; k <= widest; ++k) {  // fewer columns may be cut into more slices
      const FactorShape shape = one_fit(k, widest, true);
      for (const int side : {0, 1}) {
        slots = std::max(slots, V.slot_entries(products(), side, quad * quads_in(k)));
      }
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
  std::optional<Operand<T>> V_;
  std::optional<HalfSteps<T>> steps_;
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
