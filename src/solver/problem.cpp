#include "solver/problem.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "backends.hpp"
#include "core/host_sparse.hpp"
#include "solver/checks.hpp"

namespace cunmf {
namespace {

// A sparse matrix's values are one row.
template <class T>
DenseView<const T> values_of(const MatrixView<T>& V) {
  if (!V.is_sparse()) return V.as_dense();
  return {V.values, 1, V.stored, V.stored, 1, V.memory};
}

template <class T>
MatrixView<T> as_csr(const MatrixView<T>& V) {
  return V.format == Format::csc ? V.transposed() : V;
}

Index index_bytes(const IndexArray& array, Index count) {
  return count * (array.wide ? 8 : 4);
}

const std::byte* bytes_of(const IndexArray& array) {
  return static_cast<const std::byte*>(array.data);
}

// How many powers of two V's largest entry may lie from one. The steps form powers of V up to
// about `spread` times two, and sums of 2^31 of them must still fit.
template <class T>
double safe_bits(double beta) {
  const double spread = std::max({1.0, std::abs(beta - 1), std::abs(beta) / 2});
  return std::max(3.0, (sizeof(T) == 4 ? 28 : 200) / spread);
}

[[noreturn]] void refuse_span(const ValueSummary& v, bool is_float32) {
  throw InvalidInput(fmt::format(
      "V's positive entries run from {:g} to {:g}, which is too wide for this precision where beta "
      "is 0 or less; {}add the noise floor to V",
      v.least, v.max, is_float32 ? "use float64, or " : ""));
}

}  // namespace

template <class T>
Problem<T>::Problem(Backend<T>& backend, ProcessGroup& processes, const MatrixView<T>& V,
                    const Options& options, bool both_sides, Values values)
    : backend_(backend),
      processes_(processes),
      given_(V),
      bound_(V),
      summaries_(Buffer<ValueSummary>::zeros(backend, summary_count)),
      missing_(options.missing) {
  const auto phase = backend_.mark("cunmf prepare");
  place_rows(options);
  Staged<T> staged = stage(backend_, values_of(V));
  values_ = std::move(staged.storage);
  if (V.is_sparse()) {
    bound_.values = staged.view.data;
    if (bound_.memory != backend_.memory()) own_structure();
    check_structure();
  } else {
    bound_ = staged.view;
  }
  check_values();
  if (!canonical_) {
    sort_rows();
    check_values();
  }

  // Rescaling costs a copy, so it is done only near the edge of the safe range. A trace shows the
  // caller's own numbers.
  const double bits = safe_bits<T>(options.beta);
  reach_ = std::exp2(bits);
  const ValueSummary whole = processes_.merge(summary_);
  const double span =
      options.beta <= 0 && whole.positive > 0 ? std::log2(whole.max) - std::log2(whole.least) : 0;
  if (span > 0 && span > Loss(options.beta).widest_span<T>()) refuse_span(whole, sizeof(T) == 4);
  // Where small entries count too, the largest goes as high as it safely can.
  const int target = span > 30 ? static_cast<int>(bits * 5 / 7) - 2 : 0;
  if (whole.max > 0 && (std::abs(std::log2(whole.max)) > bits * 5 / 7 || target > 0) &&
      !options.trace) {
    scale_ = std::ldexp(1.0, std::clamp(-2 * ((std::ilogb(whole.max) - target) / 2), -1020, 1020));
  }
  if (options.trace) reach_ = HUGE_VAL;
  const DenseView<const T> entries = values_of(bound_);
  if (scale_ != 1 || !(is_row_major(entries) || is_row_major(entries.transposed()))) {
    own_values(scale_);
    check_values();
  }

  total_stored_ = static_cast<Index>(processes_.sum(static_cast<double>(bound_.stored)));
  if (processes_.are_several()) {
    summary_ = processes_.merge(summary_);
    backend_.copy(summaries() + summary_of_v, &summary_, sizeof(summary_));
  }

  const bool absent_unobserved = V.is_sparse() && missing_ == Missing::ignore_absent;
  if (!absent_unobserved && missing_ != Missing::error) {
    missing_ =
        summary_.missing > 0 || values == Values::replaceable ? Missing::ignore : Missing::error;
  }
  blocks_.push_back({.rows = bound_.rows, .bound = backend_.bind(bound_, both_sides)});
  values == Values::final ? blocks_.front()->settle_values() : note_given();
}

template <class T>
void Problem<T>::cut_into_blocks(Index rows) {
  rows = round_up(rows, backend_.padding().rows);
  blocks_.clear();
  for (Index first = 0; first < bound_.rows; first += rows) {
    Block<T> block{.first_row = first, .rows = std::min(rows, bound_.rows - first)};
    MatrixView<T> part = bound_;
    part.rows = block.rows;
    if (bound_.is_sparse()) {
      const Index skipped = read_index(bound_.offsets, first);
      with_indices(bound_.offsets, [&](const auto* all) {
        auto offsets = download(backend_, all + first, part.rows + 1);
        for (auto& offset : offsets) offset -= skipped;
        const auto bytes = std::as_bytes(std::span(offsets));
        block.offsets = Buffer<std::byte>::copy_of(backend_, bytes.data(), std::ssize(bytes));
        part.stored = offsets.back();
      });
      part.offsets.data = block.offsets.data();
      part.indices.data = bytes_of(bound_.indices) + index_bytes(bound_.indices, skipped);
      part.values += skipped;
    } else {
      part.values += first * bound_.row_stride;
    }
    block.bound = backend_.bind(part, true);
    blocks_.push_back(std::move(block));
  }
}

template <class T>
void Problem<T>::place_rows(const Options& options) {
  const auto numbers = [](auto... values) { return std::array{static_cast<double>(values)...}; };
  processes_.require_same("V's number of columns", numbers(given_.cols));
  processes_.require_same("V's precision, or in whether it is sparse",
                          numbers(sizeof(T), given_.is_sparse()));
  processes_.require_same("their device, or their processors' vector width",
                          numbers(backend_.memory(), backend_.padding().columns));
  processes_.require_same_options(options);
  const std::vector<double> parts = processes_.gather(numbers(given_.rows));
  for (Index process = 0; process < processes_.size(); ++process) {
    if (process == processes_.index()) first_row_ = total_rows_;
    total_rows_ += static_cast<Index>(parts[process]);
  }
  if (total_rows_ == 0) check_extents("V", 0, given_.cols);
}

template <class T>
void Problem<T>::own_structure() {
  offsets_ = Buffer<std::byte>::copy_of(backend_, bytes_of(bound_.offsets),
                                        index_bytes(bound_.offsets, as_csr(bound_).rows + 1));
  indices_ = Buffer<std::byte>::copy_of(backend_, bytes_of(bound_.indices),
                                        index_bytes(bound_.indices, bound_.stored));
  bound_.offsets.data = offsets_.data();
  bound_.indices.data = indices_.data();
  bound_.memory = backend_.memory();
}

template <class T>
Index Problem<T>::read_index(const IndexArray& array, Index position) const {
  return with_indices(array, [&](const auto* indices) -> Index {
    return download(backend_, indices + position, 1).front();
  });
}

template <class T>
void Problem<T>::check_structure() {
  const MatrixView<T> V = as_csr(bound_);
  const StructureCheck check = backend_.check_structure(V);
  if (check.bad_offset != no_position) {
    throw InvalidInput(fmt::format(
        "V's offset {} is {}, but offsets must start at 0, never decrease, and end at the {} "
        "stored entries",
        check.bad_offset, read_index(V.offsets, check.bad_offset), V.stored));
  }
  if (check.bad_index != no_position) {
    throw InvalidInput(fmt::format("V's stored entry {} has {} index {}, outside 0 to {}",
                                   check.bad_index, bound_.format == Format::csr ? "column" : "row",
                                   read_index(V.indices, check.bad_index), V.cols - 1));
  }
  canonical_ = check.canonical;
}

// Rare, so it is written once, for the host.
template <class T>
void Problem<T>::sort_rows() {
  MatrixView<T> V = as_csr(given_);
  std::vector<std::byte> offsets;
  std::vector<std::byte> indices;
  std::vector<T> values;
  if (V.memory == Memory::device) {
    offsets = download(backend_, bytes_of(V.offsets), index_bytes(V.offsets, V.rows + 1));
    indices = download(backend_, bytes_of(V.indices), index_bytes(V.indices, V.stored));
    values = download(backend_, V.values, V.stored);
    V.offsets.data = offsets.data();
    V.indices.data = indices.data();
    V.values = values.data();
  }
  const SparseMatrix<T> sorted = canonical_copy(V);
  bound_ = given_.format == Format::csc ? sorted.view().transposed() : sorted.view();
  own_structure();
  values_ = Buffer<T>::copy_of(backend_, bound_.values, bound_.stored);
  bound_.values = values_.data();
}

template <class T>
void Problem<T>::own_values(double scale) {
  const DenseView<const T> from = values_of(bound_);
  Buffer<T> copy(backend_, from.rows * from.cols);
  DenseView<T> to = dense(copy.data(), from.rows, from.cols);
  to.memory = backend_.memory();
  backend_.copy_matrix(to, from, scale);
  values_ = std::move(copy);
  if (bound_.is_sparse()) {
    bound_.values = to.data;
  } else {
    bound_ = to;
  }
}

template <class T>
ValueSummary Problem<T>::summarize(DenseView<const T> values, bool allow_nan, Summarized slot) {
  backend_.summarize(values, allow_nan, summaries() + slot);
  return download(backend_, summaries() + slot, 1).front();
}

template <class T>
void Problem<T>::check_values() {
  summary_ = summarize(values_of(bound_), missing_ != Missing::error, summary_of_v);
  if (summary_.invalid > 0) refuse_value(summary_);
}

template <class T>
void Problem<T>::refuse_value(const ValueSummary& summary) {
  const DenseView<const T> values = values_of(bound_);
  Index row = summary.first_invalid / values.cols;
  Index col = summary.first_invalid % values.cols;
  const T* entry = values.data + row * values.row_stride + col * values.col_stride;
  const double value = download(backend_, entry, 1).front() / scale_;
  if (bound_.is_sparse()) {
    const Index position = col;
    row = with_indices(bound_.offsets, [&](const auto* device_offsets) -> Index {
      const auto offsets = download(backend_, device_offsets, as_csr(bound_).rows + 1);
      return std::upper_bound(offsets.begin(), offsets.end(), position) - offsets.begin() - 1;
    });
    col = read_index(bound_.indices, position);
    if (bound_.format == Format::csc) std::swap(row, col);
  }
  refuse_entry("V", value, first_row_ + row, col, summary.invalid);
}

template <class T>
ValueSummary Problem<T>::check_factor(std::string_view name, DenseView<const T> factor,
                                      Summarized slot) {
  const ValueSummary summary = summarize(factor, false, slot);
  if (summary.invalid > 0) {
    const Index row = summary.first_invalid / factor.cols;
    const Index col = summary.first_invalid % factor.cols;
    const T* entry = factor.data + row * factor.row_stride + col * factor.col_stride;
    refuse_entry(name, download(backend_, entry, 1).front(),
                 (slot == summary_of_w ? first_row_ : 0) + row, col, summary.invalid);
  }
  if (slot == summary_of_w) return processes_.merge(summary);
  processes_.require_same(name, std::array{summary.max, static_cast<double>(factor.rows)});
  return summary;
}

template <class T>
double Problem<T>::entries() const {
  if (missing_ == Missing::ignore_absent) return static_cast<double>(total_stored_);
  return static_cast<double>(total_rows_) * static_cast<double>(bound_.cols);
}

template <class T>
double Problem<T>::mean() const {
  return summary_.sum > 0 ? summary_.sum / (entries() - static_cast<double>(summary_.missing)) : 0;
}

template <class T>
void Problem<T>::replace_values(const T* values) {
  if (!canonical_) {
    throw InvalidInput(
        "new values need a sparse V whose indices are sorted and free of duplicates; sort it "
        "before making the plan");
  }
  MatrixView<T> replaced = given_;
  replaced.values = values;
  check_view(replaced);
  if (values_.data() == nullptr) {
    bound_.values = values;
  } else {
    const DenseView<const T> own = values_of(bound_);
    backend_.copy_matrix(
        {values_.data(), own.rows, own.cols, own.row_stride, own.col_stride, own.memory},
        stage(backend_, values_of(replaced)).view, scale_);
  }
  blocks_.front()->rebind_values(bound_.values);
  backend_.summarize(values_of(bound_), missing_ != Missing::error, summaries() + summary_of_v);
  given_.values = values;
  note_given();
}

template <class T>
ValueSummary Problem<T>::summarize_on_host() const {
  ValueSummary summary;
  make_cpu_backend<T>({.threads = 1})->summarize(values_of(given_), true, &summary);
  return summary;
}

template <class T>
void Problem<T>::note_given() {
  ValueSummary* noted = summaries() + summary_as_given;
  if (given_.memory != backend_.memory()) {
    given_on_host_ = summarize_on_host();
    return backend_.clear(noted, 2 * sizeof(ValueSummary));
  }
  if (values_.data() == nullptr) {
    backend_.copy(summaries() + summary_as_it_is, summaries() + summary_of_v, sizeof(ValueSummary));
  } else {
    look_at_given();
  }
  backend_.copy(noted, summaries() + summary_as_it_is, sizeof(ValueSummary));
}

template <class T>
void Problem<T>::look_at_given() {
  ValueSummary* seen = summaries() + summary_as_it_is;
  if (given_.memory == backend_.memory())
    return backend_.summarize(values_of(given_), missing_ != Missing::error, seen);
  const ValueSummary unlike{.invalid = 1};
  if (differ(given_on_host_, summarize_on_host())) backend_.copy(seen, &unlike, sizeof(unlike));
}

template <class T>
void Problem<T>::refuse_replacement() {
  const std::vector<ValueSummary> found = download(backend_, summaries(), summary_count);
  if (found[summary_of_v].invalid > 0) refuse_value(found[summary_of_v]);
  if (control::has_changed(found.data())) {
    throw InvalidInput(
        "V's values changed without the plan being told; call enqueue_values after writing to "
        "them");
  }
  for (const Summarized slot : {summary_of_w, summary_of_h}) {
    if (found[slot].invalid == 0) continue;
    throw InvalidInput(fmt::format(
        "the new starting {} has {} negative, NaN or infinite entries; the first is entry {} in "
        "row-major order",
        slot == summary_of_w ? "W" : "H", found[slot].invalid, found[slot].first_invalid));
  }
  throw InvalidInput(fmt::format(
      "V's largest entry is now {:g}, outside the {:g} to {:g} that this plan was scaled for; make "
      "a new plan",
      found[summary_of_v].max / scale_, 1 / (reach_ * scale_), reach_ / scale_));
}

template <class T>
std::size_t Problem<T>::workspace_bytes(const MatrixView<T>& V, Memory memory) {
  const DenseView<const T> values = values_of(V);
  const bool uploaded = V.memory != memory;
  Index bytes = summary_count * sizeof(ValueSummary);
  if (uploaded || !(is_row_major(values) || is_row_major(values.transposed()))) {
    // Uploaded values are held twice while they are being replaced.
    bytes += (uploaded ? 2 : 1) * values.rows * values.cols * Index{sizeof(T)};
  }
  if (uploaded && V.is_sparse()) {
    bytes += index_bytes(V.offsets, as_csr(V).rows + 1) + index_bytes(V.indices, V.stored);
  }
  return bytes;
}

template class Problem<float>;
template class Problem<double>;

}  // namespace cunmf
