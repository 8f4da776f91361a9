// From a dataset to a model.
#include <utility>

#include <fmt/core.h>

#include <cunmf/canonical.hpp>
#include <cunmf/fit.hpp>
#include <cunmf/model.hpp>

#include "core/dense_views.hpp"
#include "core/process_group.hpp"
#include "core/ticker.hpp"
#include "model/description.hpp"
#include "model/entries.hpp"
#include "model/orientation.hpp"

namespace cunmf {
namespace {

template <class T>
std::vector<Index> match_start(const Dataset<T>& factor, const Labels& given, const Labels& wanted,
                               const Sides& sides, Description& model) {
  if (factor.slice) throw InvalidInput(fmt::format("{} must be whole, not a slice", sides.given));
  check_dataset(factor, Documents::rows);
  check_entries(sides.given, factor.view());
  Match match = match_names(given, wanted, sides);
  model.notes.insert(model.notes.end(), match.notes.begin(), match.notes.end());
  return std::move(match.sources);
}

// The rows of the starting W that go with this process's rows of V.
template <class T>
DenseMatrix<T> own_rows(DenseMatrix<T> W, const std::optional<Slice>& own) {
  if (!own || W.values.empty()) return W;
  if (W.rows != own->whole) {
    throw InvalidInput(fmt::format("mismatched shapes: the starting W has {} rows, but V has {}",
                                   W.rows, own->whole));
  }
  return dense_copy<T>(dense(W.values.data() + own->begin * W.cols, own->rows(W.rows), W.cols));
}

// So that topic 1 is the heaviest. The processes divide W's rows, or else H's columns.
template <class T>
void put_heaviest_first(Model<T>& model, bool w_is_divided, ProcessGroup& processes) {
  // The order depends on the sums alone, and the whole canonical form is four times W's size.
  const Index k = model.H.rows;
  std::vector<double> w_sums = column_sums(model.W.view());
  std::vector<double> h_sums = column_sums(model.H.view().transposed());
  processes.sum(w_is_divided ? w_sums : h_sums);
  const std::vector<Index> order =
      canonical(dense(w_sums.data(), 1, k), dense(h_sums.data(), k, 1)).order;
  std::vector<double> before(k);
  const auto reorder_columns = [&](auto view) {
    for (Index row = 0; row < view.rows; ++row) {
      for (Index col = 0; col < view.cols; ++col) before[col] = view(row, col);
      for (Index col = 0; col < view.cols; ++col) view(row, col) = before[order[col]];
    }
  };
  reorder_columns(model.W.view());
  reorder_columns(model.H.view().transposed());
  const auto reorder = [&](std::vector<double>& list) {
    reorder_columns(dense(list.data(), 1, std::ssize(list)));
  };
  reorder(model.stability);
  for (Prior* prior : {&model.prior_w, &model.prior_h}) {
    for (auto* list : {&prior->mean, &prior->strength, &prior->blur}) reorder(*list);
  }
}

}  // namespace

template <class T>
Model<T> fit_model(const Dataset<T>& data, Index k, const Options& options,
                   const LabelledStart<T>& start) {
  ProcessGroup processes(options);
  Model<T> model{{}, describe(data, options)};
  DenseMatrix<T> W;
  DenseMatrix<T> H;
  processes.guard([&] {
    check_dataset(data, Documents::rows);
    const auto rows = match_start(start.W, start.W.row_labels, data.row_labels,
                                  {"the starting W", "the input", "row"}, model);
    const auto columns = match_start(start.H, start.H.column_labels, data.column_labels,
                                     {"the starting H", "the input", "column"}, model);
    W = own_rows(dense_copy(start.W.view(), rows), data.slice);
    H = dense_copy(start.H.view(), {}, columns);
  });
  static_cast<Result<T>&>(model) = fit(data.view(), k, options, {W.view(), H.view()});
  if (const Labels& names = start.H.row_labels; !names.empty() && options.fixed_components > 0) {
    model.component_labels.assign(names.begin(), names.begin() + options.fixed_components);
    model.component_labels.resize(k);
  }
  if (H.values.empty() && !options.trace) {
    processes.guard([&] { put_heaviest_first(model, true, processes); });
  }
  return model;
}

template <class T>
Model<T> consensus_model(const Dataset<T>& data, Index k, const Options& options,
                         double outlier_threshold) {
  ProcessGroup processes(options);
  processes.guard([&] { check_dataset(data, data.documents); });
  const Ticker clock(options);
  Options oriented = upright(options, data.documents);
  const ComponentPool pool = pool_components(upright(data), k, oriented);
  oriented.restarts = 1;
  Consensus<T> found = consensus(upright(data), pool, oriented, outlier_threshold);
  Model<T> model{{}, describe(data, options)};
  if (found.H.values.empty()) {
    model.stop_reason = found.stop_reason;
    return model;
  }
  model.stability = std::move(found.stability);
  model.outlier_threshold = outlier_threshold;
  static_cast<Result<T>&>(model) = std::move(found);
  model.seconds = clock.seconds();
  processes.guard([&] {
    turn_back(model, data.documents);
    put_heaviest_first(model, data.documents == Documents::rows, processes);
  });
  return model;
}

template <class T>
RankSurvey select_rank(const Dataset<T>& data, const std::vector<Index>& ranks,
                       const Options& options, HoldOut method) {
  return select_rank(upright(data), ranks, upright(options, data.documents), method);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_DEFINE(T)                                                                           \
  template Model<T> fit_model(const Dataset<T>&, Index, const Options&, const LabelledStart<T>&); \
  template Model<T> consensus_model(const Dataset<T>&, Index, const Options&, double);            \
  template RankSurvey select_rank(const Dataset<T>&, const std::vector<Index>&, const Options&,   \
                                  HoldOut);
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_DEFINE(float)
CUNMF_DEFINE(double)

}  // namespace cunmf
