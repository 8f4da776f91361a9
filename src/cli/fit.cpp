// The commands that read a matrix and call a solver: fit, transform and rank.
#include <array>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include <cunmf/io.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/journal.hpp"
#include "cli/processes.hpp"
#include "cli/read_input.hpp"
#include "core/option_table.hpp"
#include "io/output.hpp"
#include "io/result_folder.hpp"
#include "model/precision.hpp"

namespace cunmf::cli {
namespace {

template <class Run>
void with_input(const Arguments& arguments, const Options& options, Precision precision,
                Processes& processes, Share share, Run run) {
  std::visit(run, read_input(arguments, options, precision, processes, share));
}

template <class T>
Dataset<T> read_start(const std::string& path) {
  if (path.empty()) return {};
  Dataset<T> factor = read<T>(path, {.spell = spell_as_flag});
  for (const std::string& text : factor.notes) note(fmt::format("{}: {}", path, text));
  return factor;
}

template <class T>
std::string describe(const Dataset<T>& data, Processes& processes) {
  std::array stored{static_cast<double>(data.view().stored)};
  processes.sum(stored);
  return fmt::format(
      "{} × {}, {}", data.all_rows(), data.all_cols(),
      data.view().is_sparse() ? fmt::format("{:.0f} stored entries", stored[0]) : "dense");
}

// The processes hold parts of W's rows, or else of H's columns.
template <class T>
void finish(Model<T>& model, bool by_columns, const std::string& description,
            const Arguments& arguments, Processes& processes) {
  processes.together([&] {
    by_columns ? processes.gather_columns(model.H) : processes.gather(model.W);
    if (!processes.is_first()) return;
    tell(model.notes);
    tell_of_gpu_failure(model.gpu_failure);
    model.input = arguments.input;
    model.sources = input_files(arguments);
    write_out([&](const Cancelled& cancelled) { save(model, arguments.output, cancelled); });
    if (arguments.quiet) return;
    fmt::print("{}: {}, k = {}, float{}{}\n", arguments.output, description, model.H.rows,
               8 * sizeof(T),
               model.processes > 1 ? fmt::format(", {} processes", model.processes) : "");
    print_summary(model, model.H.rows, model.options);
  });
}

template <class T>
void fit_dataset(Dataset<T> data, const Arguments& arguments, Options options,
                 Processes& processes) {
  LabelledStart<T> start;
  std::string description;
  processes.together([&] {
    start = {read_start<T>(arguments.init_w), read_start<T>(arguments.init_h)};
    description = describe(data, processes);
    tell(data.notes);
  });
  if (arguments.tfidf) apply_tfidf(data, options.communicator);
  std::vector<TraceStep> steps;
  if (!arguments.trace.empty()) {
    options.trace = [&](const TraceStep& step) { steps.push_back(step); };
  }
  Model<T> model;
  {
    const ProgressBar bar(options, arguments.quiet);
    model = arguments.consensus
                ? consensus_model(data, arguments.k, options, arguments.outlier_threshold)
                : fit_model(data, arguments.k, options, start);
  }
  const bool by_columns = data.slice && data.slice->by_columns;
  data = {};  // which makes room for the whole W
  finish(model, by_columns, description, arguments, processes);
  if (arguments.trace.empty()) return;
  const std::string trace = io::trace_json(model.history.at(0), steps);
  write_out([&](const Cancelled&) { io::replace_file(arguments.trace, trace); });
}

using AnyModel = std::variant<Model<float>, Model<double>>;

template <class T>
void transform_dataset(Dataset<T> data, AnyModel& fitted, const Arguments& arguments,
                       Options options, Processes& processes) {
  Model<T> model;
  std::string description;
  processes.together([&] {
    model = in_precision<T>(std::move(fitted));
    description = describe(data, processes);
    tell(data.notes);
  });
  if (arguments.missing_is_given) model.options.missing = options.missing;
  {
    const ProgressBar bar(options, arguments.quiet);
    model = model.transform(std::move(data), {arguments.absent, spell_as_flag}, options);
  }
  finish(model, model.documents == Documents::columns, description, arguments, processes);
}

Options placed(const Arguments& arguments, const Processes& processes) {
  Options options = arguments.options;
  processes.place(options);
  return options;
}

}  // namespace

void run_fit(const Arguments& arguments, Processes& processes) {
  Options options = placed(arguments, processes);
  choose_what_is_implied(options, !arguments.trace.empty());
  if (!arguments.trace.empty()) {
    if (options.device != Device::reference || options.solver != Solver::mu) {
      throw InvalidOption("--trace works only with --device reference and --solver mu");
    }
  }
  check_job(arguments, processes);
  RunJournal journal(arguments, processes);
  options.journal = &journal;
  const bool by_columns = arguments.consensus && arguments.documents == Documents::columns;
  with_input(arguments, options, arguments.precision, processes, processes.share(by_columns),
             [&](auto data) { fit_dataset(std::move(data), arguments, options, processes); });
  journal.finish();
}

void run_transform(const Arguments& arguments, Processes& processes) {
  check_job(arguments, processes);
  AnyModel fitted;
  processes.together([&] { fitted = load(arguments.result); });
  const Description& model =
      std::visit([](const Description& described) { return std::cref(described); }, fitted);
  Options options = placed(arguments, processes);
  if (!arguments.missing_is_given) options.missing = model.options.missing;
  const bool is_double = std::holds_alternative<Model<double>>(fitted);
  with_input(arguments, options, is_double ? Precision::f64 : Precision::automatic, processes,
             processes.share(model.documents == Documents::columns), [&](auto data) {
               transform_dataset(std::move(data), fitted, arguments, options, processes);
             });
}

void run_rank(const Arguments& arguments, Processes& processes) {
  Options options = placed(arguments, processes);
  check_job(arguments, processes);
  RunJournal journal(arguments, processes);
  options.journal = &journal;
  // Every process holds the whole matrix, and they share out the values of k.
  with_input(arguments, options, arguments.precision, processes, Share{}, [&](auto data) {
    const HoldOut method =
        arguments.tfidf ? prepare_tfidf_survey(data, arguments.hold_out) : arguments.hold_out;
    tell(data.notes);
    RankSurvey survey;
    {
      const ProgressBar bar(options, arguments.quiet);
      survey = select_rank(data, arguments.ranks, options, method);
    }
    tell_of_gpu_failure(survey.gpu_failure);
    if (processes.is_first()) journal.print_rest(survey);
  });
  journal.finish();
}

}  // namespace cunmf::cli
