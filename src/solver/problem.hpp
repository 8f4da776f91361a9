#pragma once

#include <string_view>
#include <vector>

#include "backend.hpp"
#include "core/buffer.hpp"
#include "core/process_group.hpp"
#include "solver/transfer.hpp"

namespace cunmf {

// A run of this process's rows, from a multiple of Padding::rows.
template <class T>
struct Block {
  Index first_row = 0;
  Index rows = 0;
  Buffer<std::byte> offsets;  // its own, where V is sparse and has been cut
  std::unique_ptr<RowBlock<T>> bound;

  RowBlock<T>* operator->() const { return bound.get(); }
};

// V checked, scaled into the working precision's safe range, and bound to a back end.
template <class T>
class Problem {
 public:
  enum class Values { final, replaceable };

  Problem(Backend<T>& backend, ProcessGroup& processes, const MatrixView<T>& V,
          const Options& options, bool both_sides, Values values = Values::final);

  [[nodiscard]] Backend<T>& backend() const { return backend_; }
  [[nodiscard]] ProcessGroup& processes() const { return processes_; }
  // Of the whole V, of which this process holds the rows from first_row() on.
  [[nodiscard]] Index total_rows() const { return total_rows_; }
  [[nodiscard]] Index total_stored() const { return total_stored_; }
  [[nodiscard]] Index first_row() const { return first_row_; }
  // This process's rows, as the caller gave them.
  [[nodiscard]] const MatrixView<T>& given() const { return given_; }
  // This process's rows, in back-end memory, and scaled.
  [[nodiscard]] const MatrixView<T>& V() const { return bound_; }
  // The same rows, in order. There is one block unless they have been cut.
  [[nodiscard]] const std::vector<Block<T>>& blocks() const { return blocks_; }
  // Into blocks of about this many rows. V has rows here, is dense or CSR, and keeps its values.
  void cut_into_blocks(Index rows);
  // The solver sees V times this power of four.
  [[nodiscard]] double scale() const { return scale_; }
  // Missing::error where nothing is missing after all, since that has the faster solvers.
  [[nodiscard]] Missing missing() const { return missing_; }
  // Of the whole scaled V as it was first given.
  [[nodiscard]] const ValueSummary& summary() const { return summary_; }
  // In back-end memory, indexed by Summarized.
  [[nodiscard]] ValueSummary* summaries() const { return summaries_.data(); }
  // The scaled V's largest entry may be anywhere from 1 / reach to reach.
  [[nodiscard]] double reach() const { return reach_; }
  // How many of the whole V's entries are observed or NaN.
  [[nodiscard]] double entries() const;
  // The mean over the observed entries.
  [[nodiscard]] double mean() const;

  // Refuses a dense matrix in back-end memory that has an invalid entry.
  ValueSummary check_factor(std::string_view name, DenseView<const T> factor, Summarized slot);

  // Enqueued; the outcome of the check lands in summaries().
  void replace_values(const T* values);
  // The same for a look at whether the caller has changed the values unannounced. A back end may
  // hold copies of them, and would go on with those.
  void look_at_given();
  // Says why the control found the input invalid.
  [[noreturn]] void refuse_replacement();

  // What a Problem holds of back-end memory, short of a rescaled or sorted copy.
  static std::size_t workspace_bytes(const MatrixView<T>& V, Memory memory);

 private:
  void place_rows(const Options& options);

  void own_structure();
  void check_structure();
  void sort_rows();
  void own_values(double scale);
  ValueSummary summarize(DenseView<const T> values, bool allow_nan, Summarized slot);
  void check_values();
  void note_given();
  [[nodiscard]] ValueSummary summarize_on_host() const;
  [[noreturn]] void refuse_value(const ValueSummary& summary);
  [[nodiscard]] Index read_index(const IndexArray& array, Index position) const;

  Backend<T>& backend_;
  ProcessGroup& processes_;
  MatrixView<T> given_;
  MatrixView<T> bound_;
  Buffer<T> values_;
  Buffer<std::byte> offsets_;
  Buffer<std::byte> indices_;
  Buffer<ValueSummary> summaries_;
  ValueSummary summary_;
  ValueSummary given_on_host_;
  Missing missing_;
  Index first_row_ = 0;
  Index total_rows_ = 0;
  Index total_stored_ = 0;
  double scale_ = 1;
  double reach_ = 1;
  bool canonical_ = true;
  std::vector<Block<T>> blocks_;
};

}  // namespace cunmf
