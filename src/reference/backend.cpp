// The reference back end: explicit float64 loops, with no padding, blocking or threads.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends.hpp"
#include "cpu/host.hpp"
#include "reference/newton.hpp"

namespace cunmf {
namespace reference {
namespace {

class ReferenceBlock final : public RowBlock<double> {
 public:
  ReferenceBlock(const MatrixView<double>& V, const Trace& trace) : trace_(trace) { read(V); }

  void reserve(const Workload& /*workload*/) override {}
  [[nodiscard]] int batch_size(int /*k*/, std::size_t /*bytes*/) const override { return 1; }

  void multiply(Side side, Tall<const double> G, Tall<double> out) override {
    std::fill_n(out.data, out.rows * out.width, 0.0);
    for (Index row = 0; row < out.rows; ++row) {
      for (const Entry& entry : rows_of(side).entries[row]) {
        for (int j = 0; j < out.cols; ++j) {
          out.data[row * out.width + j] += entry.value * G.data[entry.col * G.width + j];
        }
      }
    }
  }

  StoredResidual stored_residual(Tall<const double> W, Tall<const double> Ht) override {
    StoredResidual sums;
    for (Index row = 0; row < W.rows; ++row) {
      for (const Entry& entry : by_rows_.entries[row]) {
        double y = 0;
        for (int j = 0; j < W.cols; ++j) {
          y += W.data[row * W.width + j] * Ht.data[entry.col * Ht.width + j];
        }
        if (!std::isnan(entry.value)) sums.residual += (entry.value - y) * (entry.value - y);
        sums.model += y * y;
      }
    }
    return sums;
  }

  void rebind_values(const double* values) override {
    V_.values = values;
    read(V_);
  }

  void sum_moments(const Step<double>& step) override {
    reference::sum_moments(rows_of(step.side), step);
  }
  void measure(const Step<double>& step) override { reference::measure(rows_of(step.side), step); }
  void update(const Step<double>& step, const Update<double>& update) override {
    reference::update(rows_of(step.side), step, update, trace_);
  }
  void solve_rows(const Step<double>& step, const RowSolve<double>& solve) override {
    reference::solve_rows(by_rows_, step, solve);
  }
  void accumulate(const Step<double>& step, const Update<double>& /*update*/,
                  Sums<double> sums) override {
    divergences_ = reference::accumulate(by_cols_, step, sums);
  }
  void apply(const Step<double>& step, const Update<double>& update, Sums<double> sums,
             RowRange rows) override {
    reference::apply(by_cols_, step, update, sums, rows, divergences_);
  }

  void update(const Step<double>& step, const NewtonUpdate<double>& update) override {
    reference::update(rows_of(step.side), step, update);
  }
  void solve_rows(const Step<double>& step, const NewtonSolve<double>& solve) override {
    reference::solve_rows(by_rows_, step, solve);
  }
  void accumulate(const Step<double>& step, const NewtonUpdate<double>& /*update*/,
                  double* models) override {
    reference::accumulate(by_cols_, step, models);
  }
  void apply(const Step<double>& step, const NewtonUpdate<double>& update, double* models,
             RowRange rows) override {
    reference::apply(step, update, models, rows);
  }

 private:
  void read(const MatrixView<double>& V) {
    V_ = V;
    by_rows_ = {std::vector<std::vector<Entry>>(V.rows), V.cols};
    by_cols_ = {std::vector<std::vector<Entry>>(V.cols), V.rows};
    const auto add = [this](Index row, Index col, double value) {
      by_rows_.entries[row].push_back({col, value});
      by_cols_.entries[col].push_back({row, value});
    };
    const Index lines = V.format == Format::csc ? V.cols : V.rows;
    for (Index line = 0; line < lines; ++line) {
      if (!V.is_sparse()) {
        for (Index col = 0; col < V.cols; ++col) add(line, col, V.as_dense()(line, col));
        continue;
      }
      for (Index at = V.offsets[line]; at < V.offsets[line + 1]; ++at) {
        if (V.format == Format::csr) add(line, V.indices[at], V.values[at]);
        if (V.format == Format::csc) add(V.indices[at], line, V.values[at]);
      }
    }
  }

  [[nodiscard]] const Rows& rows_of(Side side) const {
    return side == Side::w ? by_rows_ : by_cols_;
  }

  const Trace& trace_;
  MatrixView<double> V_;
  Rows by_rows_;
  Rows by_cols_;
  std::vector<double> divergences_;
};

class ReferenceBackend final : public HostBackend<double> {
 public:
  explicit ReferenceBackend(const Options& options) : trace_(options.trace) {}

  [[nodiscard]] std::string name() const override { return "reference"; }
  [[nodiscard]] std::shared_ptr<void> enter() override { return {}; }
  [[nodiscard]] Padding padding() const override { return {}; }

  [[nodiscard]] std::size_t workspace_bytes(const MatrixView<double>& V, const Workload& /*work*/,
                                            int /*widest*/) const override {
    return 2 * sizeof(Entry) * (V.is_sparse() ? V.stored : V.rows * V.cols);
  }

  std::unique_ptr<RowBlock<double>> bind(const MatrixView<double>& V,
                                         bool /*both_sides*/) override {
    return std::make_unique<ReferenceBlock>(V, trace_);
  }

  void gram(Tall<const double> F, double* host_gram) override {
    std::fill_n(host_gram, F.cols * F.cols, 0.0);
    for (Index row = 0; row < F.rows; ++row) {
      const double* f = F.data + row * F.width;
      for (int i = 0; i < F.cols; ++i) {
        for (int j = 0; j < F.cols; ++j) host_gram[i * F.cols + j] += f[i] * f[j];
      }
    }
  }

  void mix(Tall<const double> F, const double* host_mixer, Tall<double> out) override {
    std::fill_n(out.data, out.rows * out.width, 0.0);
    for (Index row = 0; row < F.rows; ++row) {
      for (int i = 0; i < F.cols; ++i) {
        for (int j = 0; j < out.cols; ++j) {
          out.data[row * out.width + j] +=
              F.data[row * F.width + i] * host_mixer[i * out.width + j];
        }
      }
    }
  }

  // A start is an input to the comparison, so it is the same code on every back end.
  void fill(DenseView<double> out, DenseView<const double> source,
            const ColumnFill* host_fills) override {
    for (Index row = 0; row < out.rows; ++row) {
      for (Index col = 0; col < out.cols; ++col) {
        const double from = source.data != nullptr ? source(row, col) : 0;
        out(row, col) = filled_value(host_fills[col], from, row);
      }
    }
  }

  void summarize(DenseView<const double> values, bool allow_nan, ValueSummary* summary) override {
    *summary = {};
    for (Index row = 0; row < values.rows; ++row) {
      for (Index col = 0; col < values.cols; ++col) {
        const double value = values(row, col);
        if (std::isfinite(value) && value >= 0) {
          summary->sum += value;
          summary->squares += value * value;
          summary->max = std::max(summary->max, value);
          summary->positive += value > 0 ? 1 : 0;
          if (value > 0) summary->least = std::min(summary->least, value);
        } else if (allow_nan && std::isnan(value)) {
          ++summary->missing;
        } else if (summary->invalid++ == 0) {
          summary->first_invalid = row * values.cols + col;
        }
      }
    }
  }

  void copy_matrix(DenseView<double> to, DenseView<const double> from, double scale) override {
    for (Index row = 0; row < to.rows; ++row) {
      for (Index col = 0; col < to.cols; ++col) to(row, col) = from(row, col) * scale;
    }
  }

  void compare_rows(const RowWatch<double>& watch) override {
    const FactorShape& shape = watch.shape;
    for (int fit = 0; fit < shape.fits; ++fit) {
      watch.moved[fit] = 0;
      const double* sizes = watch.h_totals + fit * totals_length(shape) + sums_offset();
      for (Index row = 0; row < watch.rows && is_watched(watch.states[fit]); ++row) {
        const Index first = row * shape.width + Index{fit} * shape.stride;
        const double total = std::inner_product(sizes, sizes + shape.k, watch.W + first, 0.0);
        for (int j = 0; j < shape.k; ++j) {
          const double now = total > DBL_MIN ? watch.W[first + j] * sizes[j] / total : 0;
          watch.moved[fit] += std::abs(now - std::exchange(watch.proportions[first + j], now)) / 2;
        }
      }
    }
  }

 private:
  Trace trace_;
};

}  // namespace
}  // namespace reference

std::unique_ptr<Backend<double>> make_reference_backend(const Options& options) {
  return std::make_unique<reference::ReferenceBackend>(options);
}

}  // namespace cunmf
