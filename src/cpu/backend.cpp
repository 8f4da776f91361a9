// The CPU back end: the calls that do not read V.
#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "backends.hpp"
#include "core/dense_views.hpp"
#include "cpu/host.hpp"
#include "cpu/ranges.hpp"
#include "cpu/row_block.hpp"

namespace cunmf {
namespace cpu {
namespace {

template <class T>
class CpuBackend final : public HostBackend<T> {
 public:
  explicit CpuBackend(const Options& options) : team_(options.threads) {}
  CpuBackend(const CpuBackend&) = delete;
  CpuBackend& operator=(const CpuBackend&) = delete;

  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::shared_ptr<void> enter() override { return Team::claim(); }
  [[nodiscard]] Padding padding() const override { return {kernels_.lanes, tile_rows<T>}; }

  // In parallel, because the first touch of fresh pages is most of the cost.
  void clear(void* pointer, std::size_t bytes) override {
    constexpr Index piece = Index{2} << 20;
    const auto total = static_cast<Index>(bytes);
    team_.run(divide_up(total, piece), [&](Index task, int) {
      std::memset(static_cast<char*>(pointer) + task * piece, 0,
                  std::min(piece, total - task * piece));
    });
  }

  std::unique_ptr<RowBlock<T>> bind(const MatrixView<T>& V, bool both_sides) override {
    return std::make_unique<CpuBlock<T>>(*this, team_, V, both_sides);
  }

  // Chunks and slices each take up to one copy of the factors, and slices by entries two; the
  // set-up's products take the same again. A sliced sparse V's splits take under a quarter of a
  // byte an entry.
  [[nodiscard]] std::size_t workspace_bytes(const MatrixView<T>& V, const Workload& workload,
                                            int widest) const override {
    const Index width = std::max(widest, workload.shape.width);
    const Index per_thread =
        (4096 + 5 * width) * tile_rows<T> + width * width +
        (workload.by_newton ? NewtonStepper<T>::scratch_length(workload.shape) : 0);
    const Index shared = 3 * (V.rows + V.cols) * width + 8 * width * width;
    return Operands<T>::workspace_bytes(V) +
           2 * (shared + per_thread * team_.max_threads()) * sizeof(T) + 2 * most_packed_bytes +
           V.stored / 4;
  }

  void gram(Tall<const T> F, double* host_gram) override {
    const Kernels<double>& wide = kernels<double>();
    const Index cols = F.cols;
    const Index pitch = round_up(cols, wide.lanes);
    constexpr Index block_rows = 32;
    const Ranges ranges(F.rows, cols * cols / 16, std::max<Index>(2, F.rows / (8 * cols)));
    const Buffer<double> parts = Buffer<double>::zeros(*this, ranges.count() * cols * pitch);
    const Buffer<double> blocks(*this, team_.max_threads() * block_rows * F.width);
    team_.run(ranges.count(), [&](Index part, int thread) {
      double* block = blocks.data() + thread * block_rows * F.width;
      for (Index row = ranges.begin(part); row < ranges.end(part); row += block_rows) {
        const int rows = static_cast<int>(std::min(block_rows, ranges.end(part) - row));
        std::copy_n(F.data + row * F.width, rows * F.width, block);
        for (int col = 0, step = 2 * wide.lanes; col < cols; col += step) {
          wide.gemm({block, 1, F.width, block + col, F.width,
                     parts.data() + part * cols * pitch + col, pitch, std::min(F.cols, col + step),
                     std::min(step, static_cast<int>(pitch) - col), rows, true});
        }
      }
    });
    for (Index i = 0; i < cols; ++i) {
      for (Index j = i; j < cols; ++j) {
        double sum = 0;
        for (Index part = 0; part < ranges.count(); ++part) {
          sum += parts.data()[(part * cols + i) * pitch + j];
        }
        host_gram[i * cols + j] = host_gram[j * cols + i] = sum;
      }
    }
  }

  void mix(Tall<const T> F, const T* host_mixer, Tall<T> out) override {
    const Ranges ranges(F.rows, Index{F.cols} * out.width / 16);
    team_.run(ranges.count(), [&](Index part, int) {
      const Index row = ranges.begin(part);
      kernels_.gemm({F.data + row * F.width, F.width, 1, host_mixer, out.width,
                     out.data + row * out.width, out.width,
                     static_cast<int>(ranges.end(part) - row), out.width, F.cols});
    });
  }

  void fill(DenseView<T> out, DenseView<const T> source, const ColumnFill* host_fills) override {
    const Ranges ranges(out.rows, out.cols);
    const bool any_spread = std::any_of(host_fills, host_fills + out.cols,
                                        [](const ColumnFill& fill) { return fill.spread != 0; });
    team_.run(ranges.count(), [&](Index part, int) {
      for (Index row = ranges.begin(part), end = ranges.end(part); row < end; ++row) {
        kernels_.fill_row(host_fills, any_spread,
                          source.data != nullptr ? &source(row, 0) : nullptr, &out(row, 0), row,
                          static_cast<int>(out.cols));
      }
    });
  }

  void summarize(DenseView<const T> values, bool allow_nan, ValueSummary* summary) override {
    const bool by_columns = values.col_stride != 1 && values.row_stride == 1;
    const DenseView<const T> lines = by_columns ? values.transposed() : values;
    const bool is_flat = is_row_major(lines) && lines.row_stride == lines.cols;
    // Entries [begin, end) of the lines laid end to end, looked at one by one.
    const auto slowly = [&](Index begin, Index end) {
      ValueSummary sums;
      for (Index at = begin; at < end; ++at) {
        const Index line = at / lines.cols;
        const Index place = at % lines.cols;
        const Index position = by_columns ? place * values.cols + line : at;
        sums = merge(sums, summarize_entry(lines(line, place), position, allow_nan));
      }
      return sums;
    };
    const Ranges ranges(lines.rows * lines.cols, 1);
    std::array<ValueSummary, Ranges::max_parts> parts{};
    team_.run_unflushed(ranges.count(), [&](Index part, int) {
      for (Index at = ranges.begin(part); at < ranges.end(part);) {
        const Index line_end = is_flat ? ranges.end(part) : (at / lines.cols + 1) * lines.cols;
        const Index end = std::min({ranges.end(part), line_end, at + 8192});
        ValueSummary run{.invalid = 1};
        if (lines.col_stride == 1) {
          run = kernels_.summarize(&lines(at / lines.cols, at % lines.cols), end - at);
        }
        parts[part] = merge(parts[part], run.invalid == 0 ? run : slowly(at, end));
        at = end;
      }
    });
    *summary =
        std::accumulate(parts.begin(), parts.begin() + ranges.count(), ValueSummary{}, merge);
  }

  void copy_matrix(DenseView<T> to, DenseView<const T> from, double scale) override {
    // Along the longer axis in blocks, so that a transposing copy stays in cache.
    if (to.cols > to.rows) {
      to = to.transposed();
      from = from.transposed();
    }
    constexpr Index block_rows = 64;
    const Ranges ranges(to.rows, to.cols);
    team_.run_unflushed(ranges.count(), [&](Index part, int) {
      for (Index row = ranges.begin(part), end = ranges.end(part); row < end; row += block_rows) {
        DenseView<T> target{&to(row, 0), std::min(block_rows, end - row), to.cols, to.row_stride,
                            to.col_stride};
        DenseView<const T> source{&from(row, 0), target.rows, to.cols, from.row_stride,
                                  from.col_stride};
        if (target.col_stride != 1 || target.cols == 1) {
          target = target.transposed();
          source = source.transposed();
        }
        copy_block(target, source, scale);
      }
    });
  }

  void compare_rows(const RowWatch<T>& watch) override {
    const FactorShape& shape = watch.shape;
    const Ranges ranges(watch.rows, 2 * Index{shape.k});
    for (int fit = 0; fit < shape.fits; ++fit) {
      watch.moved[fit] = 0;
      if (!is_watched(watch.states[fit])) continue;
      std::array<double, Ranges::max_parts> parts{};
      team_.run(ranges.count(), [&](Index part, int) {
        parts[part] = kernels_.rows_moved(watch, fit, ranges.begin(part), ranges.end(part));
      });
      watch.moved[fit] = std::accumulate(parts.begin(), parts.end(), 0.0);
    }
  }

 private:
  void copy_block(DenseView<T> to, DenseView<const T> from, double scale) const {
    const bool is_turned = from.row_stride == 1 && from.col_stride != 1;
    if (to.col_stride != 1 || !(is_turned || from.col_stride == 1)) {
      for (Index i = 0; i < to.rows; ++i) {
        for (Index j = 0; j < to.cols; ++j) to(i, j) = static_cast<T>(from(i, j) * scale);
      }
      return;
    }
    const auto rows = static_cast<int>(to.rows);
    const auto cols = static_cast<int>(to.cols);
    if (is_turned) {
      kernels_.transpose(from.data, from.col_stride, to.data, to.row_stride, cols, rows);
    } else {
      kernels_.copy(from.data, from.row_stride, to.data, to.row_stride, rows, cols);
    }
    if (scale != 1) kernels_.scale(to.data, to.row_stride, rows, cols, scale);
  }

  const Kernels<T>& kernels_ = kernels<T>();
  Team team_;
};

}  // namespace
}  // namespace cpu

template <class T>
std::unique_ptr<Backend<T>> make_cpu_backend(const Options& options) {
  return std::make_unique<cpu::CpuBackend<T>>(options);
}

template std::unique_ptr<Backend<float>> make_cpu_backend(const Options&);
template std::unique_ptr<Backend<double>> make_cpu_backend(const Options&);

int cpu_threads(const Options& options) {
  return cpu::Team(options.threads).max_threads();
}

void describe_cpu(SystemInfo& info) {
  info.instruction_set = cpu::instruction_set();
  info.threads = cpu_threads({});
}

}  // namespace cunmf
