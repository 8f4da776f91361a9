// The commands that read a matrix and call a solver: fit, transform and rank.
#include <array>
#include <filesystem>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

#include <cunmf/cunmf.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/processes.hpp"
#include "io/result_folder.hpp"

namespace cunmf::cli {
namespace {

namespace fs = std::filesystem;
using io::Dataset;
using io::Documents;

template <class T>
Dataset<T> read_input(const Arguments& arguments, const Options& options, io::Share share) {
  io::ReadOptions reading = arguments.reading;
  reading.allow_missing = options.missing != Missing::error;
  reading.threads = options.threads;
  reading.share = share;
  Dataset<T> data = io::read<T>(arguments.input, reading);
  if (!arguments.row_labels.empty()) {
    data.row_labels = io::read_labels(arguments.row_labels, data.all_rows(), "rows");
  }
  if (!arguments.column_labels.empty()) {
    data.column_labels = io::read_labels(arguments.column_labels, data.all_cols(), "columns");
  }
  return data;
}

using AnyDataset = std::variant<Dataset<float>, Dataset<double>>;

// In float, or in double where float is not enough.
AnyDataset read_in(Precision precision, const Arguments& arguments, const Options& options,
                   io::Share share) {
  if (precision == Precision::automatic && options.device == Device::reference) {
    precision = Precision::f64;
  }
  if (precision != Precision::f64) {
    try {
      return read_input<float>(arguments, options, share);
    } catch (const io::NeedsDouble&) {
      if (precision == Precision::f32) throw;
      note("some values are outside the range of float32, so this runs in float64");
    }
  }
  return read_input<double>(arguments, options, share);
}

template <class... Values>
auto numbers(Values... values) {
  return std::array{static_cast<double>(values)...};
}

template <class Run>
void with_input(const Arguments& arguments, const Options& options, Precision precision,
                Processes& processes, io::Share share, Run run) {
  AnyDataset input;
  processes.together([&] {
    input = read_in(precision, arguments, options, share);
    const auto shape = [&](const auto& data) {
      return numbers(data.all_rows(), data.all_cols(), data.view().is_sparse(), input.index());
    };
    processes.require_same("what they find in " + arguments.input, std::visit(shape, input));
  });
  std::visit([&](auto& data) { run(std::move(data)); }, input);
}

io::SumAcross sum_across(Processes& processes) {
  return [&](std::span<double> values) { processes.sum(values); };
}

template <class T>
void tell_notes(const Dataset<T>& data) {
  for (const std::string& text : data.notes) note(text);
}

void tell_of_gpu_failure(const std::string& failure) {
  if (!failure.empty())
    note(fmt::format("the CPU did the work, because the GPU failed: {}", failure));
}

template <class T>
std::vector<double> weigh_by_tfidf(Dataset<T>& data, Documents documents, Processes& processes) {
  std::vector<double> idf =
      io::inverse_document_frequencies(data, documents, sum_across(processes));
  io::apply_tfidf(data, documents, idf, sum_across(processes));
  return idf;
}

template <class T, class From>
DenseMatrix<T> copy_of(DenseView<const From> view) {
  DenseMatrix<T> copy(view.rows, view.cols);
  for (Index row = 0; row < view.rows; ++row) {
    for (Index col = 0; col < view.cols; ++col) copy(row, col) = static_cast<T>(view(row, col));
  }
  return copy;
}

template <class T>
DenseMatrix<T> read_start(const std::string& path) {
  if (path.empty()) return {};
  Dataset<T> factor = io::read<T>(path);
  if (auto* dense = std::get_if<DenseMatrix<T>>(&factor.matrix)) return std::move(*dense);
  const auto& sparse = std::get<SparseMatrix<T>>(factor.matrix);
  DenseMatrix<T> dense(sparse.rows, sparse.cols);
  for (Index row = 0; row < sparse.rows; ++row) {
    for (Index at = sparse.offsets[row]; at < sparse.offsets[row + 1]; ++at) {
      dense(row, sparse.indices[at]) = sparse.values[at];
    }
  }
  return dense;
}

// The rows of the starting W that go with this process's rows of V.
template <class T>
DenseMatrix<T> own_rows(DenseMatrix<T> W, const std::optional<io::Slice>& own) {
  if (!own || W.values.empty()) return W;
  if (W.rows != own->whole) {
    throw InvalidInput(fmt::format("mismatched shapes: the starting W has {} rows, but V has {}",
                                   W.rows, own->whole));
  }
  return copy_of<T, T>(dense(W.values.data() + own->begin * W.cols, own->rows(W.rows), W.cols));
}

Options transposed(Options options) {
  std::swap(options.alpha_w, options.alpha_h);
  options.order = options.order == Order::h_first ? Order::w_first : Order::h_first;
  return options;
}

// The library's transform and consensus take documents as rows. Where they are columns, `solve`
// gets the transposed problem, Vᵀ ≈ HᵀWᵀ, and its result is turned back.
// So it is the documents that processes divide, and the first process gathers them.
template <class T, class Solve>
Result<T> solve_by_documents(MatrixView<T> V, Documents documents, const Options& options,
                             Processes& processes, Solve solve) {
  const bool by_rows = documents == Documents::rows;
  Result<T> result = by_rows ? solve(V, options) : solve(V.transposed(), transposed(options));
  processes.together([&] { processes.gather(result.W); });
  if (by_rows) return result;
  DenseMatrix<T> W = copy_of<T, T>(result.H.view().transposed());
  result.H = copy_of<T, T>(result.W.view().transposed());
  result.W = std::move(W);
  return result;
}

template <class T>
Result<T> fit_consensus(MatrixView<T> V, const Arguments& arguments, io::Context& context,
                        Processes& processes) {
  context.outlier_threshold = arguments.outlier_threshold;
  const auto solve = [&](MatrixView<T> view, Options options) -> Result<T> {
    const ComponentPool pool = pool_components(view, arguments.k, options);
    options.restarts = 1;
    Consensus<T> found = consensus(view, pool, options, arguments.outlier_threshold);
    context.stability = found.stability;
    found.restart_losses = pool.losses;
    return found;
  };
  return solve_by_documents(V, context.documents, context.options, processes, solve);
}

// So that topic 1 is the heaviest, and is also the first column of W and row of H.
template <class T>
void put_heaviest_first(io::Saved<T>& saved) {
  Result<T>& result = saved.result;
  // The order depends on the sums alone, and the whole canonical form is four times W's size.
  const auto sums = [](DenseView<const T> tall) {
    DenseMatrix<double> row(1, tall.cols);
    for (Index i = 0; i < tall.rows; ++i) {
      for (Index j = 0; j < tall.cols; ++j) row.values[j] += tall(i, j);
    }
    return row;
  };
  const DenseMatrix<double> w_sums = sums(result.W.view());
  const DenseMatrix<double> h_sums = sums(result.H.view().transposed());
  const std::vector<Index> order = canonical(w_sums.view(), h_sums.view().transposed()).order;
  std::vector<double> before(order.size());
  const auto reorder_columns = [&](auto view) {
    for (Index row = 0; row < view.rows; ++row) {
      for (Index col = 0; col < view.cols; ++col) before[col] = view(row, col);
      for (Index col = 0; col < view.cols; ++col) view(row, col) = before[order[col]];
    }
  };
  reorder_columns(result.W.view());
  reorder_columns(result.H.view().transposed());
  reorder_columns(dense(saved.stability.data(), 1, std::ssize(saved.stability)));
}

// Frees the matrix, which makes room for the whole W, and describes it.
template <class T>
std::string release_matrix(Dataset<T>& data, Processes& processes) {
  auto stored = numbers(data.view().stored);
  processes.sum(stored);
  const std::string kind =
      data.view().is_sparse() ? fmt::format("{:.0f} stored entries", stored[0]) : "dense";
  std::string description = fmt::format("{} × {}, {}", data.all_rows(), data.all_cols(), kind);
  data.matrix = DenseMatrix<T>();
  return description;
}

template <class T>
void finish(io::Saved<T>& saved, Dataset<T>& data, const std::string& description,
            const Arguments& arguments) {
  tell_of_gpu_failure(saved.result.gpu_failure);
  saved.input = arguments.input;
  saved.row_labels = std::move(data.row_labels);
  saved.column_labels = std::move(data.column_labels);
  write_out([&](const io::Cancelled& cancelled) { io::save(arguments.output, saved, cancelled); });
  if (arguments.quiet) return;
  const auto processes = saved.result.processes;
  fmt::print("{}: {}, k = {}, float{}{}\n", arguments.output, description, saved.result.H.rows,
             8 * sizeof(T), processes > 1 ? fmt::format(", {} processes", processes) : "");
  print_summary(saved.result, saved.result.H.rows, saved.options);
}

template <class T>
void fit_dataset(Dataset<T> data, const Arguments& arguments, const Options& options,
                 Processes& processes) {
  DenseMatrix<T> W;
  DenseMatrix<T> H;
  io::Saved<T> saved;
  saved.options = options;
  saved.documents = arguments.documents;
  processes.together([&] {
    W = own_rows(read_start<T>(arguments.init_w), data.slice);
    H = read_start<T>(arguments.init_h);
    tell_notes(data);
    if (arguments.tfidf) saved.idf = weigh_by_tfidf(data, arguments.documents, processes);
  });
  std::vector<TraceStep> steps;
  if (!arguments.trace.empty()) {
    saved.options.trace = [&](const TraceStep& step) { steps.push_back(step); };
  }
  {
    const ProgressBar bar(saved.options, arguments.quiet);
    saved.result = arguments.consensus
                       ? fit_consensus(data.view(), arguments, saved, processes)
                       : fit(data.view(), arguments.k, saved.options, {W.view(), H.view()});
  }
  processes.together([&] {
    const std::string description = release_matrix(data, processes);
    if (!arguments.consensus) processes.gather(saved.result.W);
    if (!processes.is_first()) return;
    if (arguments.init_h.empty() && arguments.trace.empty()) put_heaviest_first(saved);
    finish(saved, data, description, arguments);
  });
  if (arguments.trace.empty()) return;
  const std::string trace = io::trace_json(saved.result.history.at(0), steps);
  write_out([&](const io::Cancelled&) { io::replace_file(arguments.trace, trace); });
}

// Gives the input the fit's terms and weights, and returns the components with terms as columns.
template <class T, class Fitted>
DenseMatrix<T> conform(Dataset<T>& data, const io::Saved<Fitted>& model,
                       const Arguments& arguments) {
  const bool by_rows = model.documents == Documents::rows;
  const io::Labels& terms = by_rows ? model.column_labels : model.row_labels;
  io::Labels& given = by_rows ? data.column_labels : data.row_labels;
  if (!terms.empty() && !given.empty()) {
    io::match_terms(data, model.documents, terms, arguments.absent_as_zero);
  } else if (!terms.empty()) {
    data.notes.emplace_back("the input has no labels, so it is matched to the fit by position");
    given = terms;
  }
  DenseMatrix<T> components =
      copy_of<T>(by_rows ? model.result.H.view() : model.result.W.view().transposed());
  if (const Index count = by_rows ? data.view().cols : data.view().rows; count != components.cols) {
    throw InvalidInput(fmt::format("{} has {} {}, but the fit in {} has {}", arguments.input, count,
                                   by_rows ? "columns" : "rows", arguments.result,
                                   components.cols));
  }
  tell_notes(data);
  if (!model.idf.empty()) io::apply_tfidf(data, model.documents, model.idf);
  return components;
}

template <class T, class Fitted>
void transform_dataset(Dataset<T> data, const io::Saved<Fitted>& model, const Arguments& arguments,
                       const Options& options, Processes& processes) {
  DenseMatrix<T> components;
  processes.together([&] { components = conform(data, model, arguments); });
  io::Saved<T> saved{static_cast<const io::Context&>(model)};
  saved.command = "transform";
  saved.options = options;
  {
    const ProgressBar bar(saved.options, arguments.quiet);
    const auto solve = [&](MatrixView<T> view, const Options& oriented) {
      Result<T> result = transform(view, components.view(), oriented);
      result.H = std::move(components);
      return result;
    };
    saved.result =
        solve_by_documents(data.view(), model.documents, saved.options, processes, solve);
  }
  processes.together([&] {
    const std::string description = release_matrix(data, processes);
    if (processes.is_first()) finish(saved, data, description, arguments);
  });
}

Options resolve(const Arguments& arguments, Index usual_restarts, const Processes& processes) {
  Options options = arguments.options;
  processes.place(options);
  options.missing = arguments.missing.value_or(Missing::error);
  options.restarts = arguments.restarts.value_or(usual_restarts);
  return options;
}

void check_output(const Arguments& arguments) {
  std::error_code absent;
  for (const char* factor : {"W.npy", "H.npy"}) {
    if (fs::equivalent(arguments.input, fs::path(arguments.output) / factor, absent)) {
      throw InvalidOption("the result would replace its own input; choose another folder for -o");
    }
  }
  if (fs::equivalent(arguments.result, arguments.output, absent)) {
    throw InvalidOption("the result would replace the fit itself; choose another folder for -o");
  }
  io::check_destination(arguments.output);
}

// Processes that were meant for separate jobs must not be merged into one.
void check_job(const Arguments& arguments, Processes& processes) {
  const auto hash = static_cast<std::uint32_t>(std::hash<std::string>{}(
      fmt::format("{}\n{}\n{}", arguments.input, arguments.result, arguments.output)));
  processes.together([&] {
    processes.require_same(
        fmt::format("their command lines; {}", how_to_run_apart),
        numbers(hash, arguments.tfidf, arguments.documents, arguments.consensus));
    if (processes.is_first() && !arguments.output.empty()) check_output(arguments);
  });
}

}  // namespace

void run_fit(const Arguments& arguments, Processes& processes) {
  Options options = resolve(arguments, arguments.consensus ? consensus_restarts : 1, processes);
  const bool only_for_mu = options.epsilon != 0 || options.strict || !arguments.trace.empty();
  if (only_for_mu && options.solver == Solver::automatic) options.solver = Solver::mu;
  if (!arguments.trace.empty()) {
    if (options.device == Device::automatic) options.device = Device::reference;
    if (options.device != Device::reference || options.solver != Solver::mu) {
      throw InvalidOption("--trace works only with --device reference and --solver mu");
    }
    io::check_writable_file(arguments.trace);
  }
  check_job(arguments, processes);
  const bool by_columns = arguments.consensus && arguments.documents == Documents::columns;
  with_input(arguments, options, arguments.precision, processes, processes.share(by_columns),
             [&](auto data) { fit_dataset(std::move(data), arguments, options, processes); });
}

void run_transform(const Arguments& arguments, Processes& processes) {
  check_job(arguments, processes);
  const auto run = [&]<class Fitted>(const io::Saved<Fitted>& model) {
    // The fit says what to minimise. How, and where, is up to this run.
    Options options = arguments.options;
    processes.place(options);
    options.beta = model.options.beta;
    if (model.stability.empty()) {  // a consensus fits its documents without penalties
      options.alpha_w = model.options.alpha_w;
      options.alpha_h = model.options.alpha_h;
      options.l1_ratio = model.options.l1_ratio;
    }
    options.missing = arguments.missing.value_or(model.options.missing);
    const auto precision = std::is_same_v<Fitted, double> ? Precision::f64 : Precision::automatic;
    with_input(arguments, options, precision, processes,
               processes.share(model.documents == Documents::columns), [&](auto data) {
                 transform_dataset(std::move(data), model, arguments, options, processes);
               });
  };
  io::AnySaved model;
  processes.together([&] { model = io::load(arguments.result); });
  std::visit(run, std::as_const(model));
}

void run_rank(const Arguments& arguments, Processes& processes) {
  const Options options = resolve(arguments, survey_restarts, processes);
  check_job(arguments, processes);
  // Every process holds the whole matrix, and they share out the values of k.
  with_input(arguments, options, arguments.precision, processes, io::Share{}, [&](auto data) {
    tell_notes(data);
    HoldOut method = arguments.hold_out;
    if (arguments.tfidf && method == HoldOut::blocks) {
      weigh_by_tfidf(data, arguments.documents, processes);
    } else if (arguments.tfidf) {
      method = HoldOut::thinning;
      note(
          "counts are thinned before any weighting, so k is chosen on the counts themselves; "
          "--hold-out blocks surveys the tf-idf matrix instead");
    }
    RankSurvey survey;
    {
      Options shown = options;
      const ProgressBar bar(shown, arguments.quiet);
      const bool by_rows = arguments.documents == Documents::rows;
      survey = select_rank(by_rows ? data.view() : data.view().transposed(), arguments.ranks,
                           by_rows ? shown : transposed(shown), method);
    }
    tell_of_gpu_failure(survey.gpu_failure);
    if (processes.is_first()) print_survey(survey);
  });
}

}  // namespace cunmf::cli
