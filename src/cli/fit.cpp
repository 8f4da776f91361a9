// The commands that read a matrix and call a solver: fit, transform and rank.
#include <array>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include <cunmf/io.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/processes.hpp"
#include "core/option_table.hpp"
#include "io/output.hpp"
#include "io/result_folder.hpp"
#include "model/precision.hpp"

namespace cunmf::cli {
namespace {

template <class T>
Dataset<T> read_input(const Arguments& arguments, const Options& options, Share share) {
  ReadOptions reading = arguments.reading;
  reading.allow_missing = options.missing != Missing::error;
  reading.threads = options.threads;
  reading.share = share;
  reading.spell = spell_as_flag;
  Dataset<T> data = read<T>(arguments.input, reading);
  data.documents = arguments.documents;
  return data;
}

using AnyDataset = std::variant<Dataset<float>, Dataset<double>>;

// In float, or in double where float is not enough.
AnyDataset read_in(Precision precision, const Arguments& arguments, const Options& options,
                   Share share) {
  if (precision == Precision::automatic && options.device == Device::reference) {
    precision = Precision::f64;
  }
  if (precision != Precision::f64) {
    try {
      return read_input<float>(arguments, options, share);
    } catch (const NeedsDouble&) {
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
                Processes& processes, Share share, Run run) {
  AnyDataset input;
  processes.together([&] {
    input = read_in(precision, arguments, options, share);
    const auto compare = [&](const auto& data) {
      processes.require_same(
          "what they find in " + arguments.input,
          numbers(data.all_rows(), data.all_cols(), data.view().is_sparse(), input.index()));
      require_same_input(arguments, data.row_labels, data.column_labels, processes);
    };
    std::visit(compare, input);
  });
  std::visit([&](auto& data) { run(std::move(data)); }, input);
}

void tell(const std::vector<std::string>& notes) {
  for (const std::string& text : notes) note(text);
}

void tell_of_gpu_failure(const std::string& failure) {
  if (!failure.empty())
    note(fmt::format("the CPU did the work, because the GPU failed: {}", failure));
}

template <class T>
Dataset<T> read_start(const std::string& path) {
  return path.empty() ? Dataset<T>() : read<T>(path, {.spell = spell_as_flag});
}

template <class T>
std::string describe(const Dataset<T>& data, Processes& processes) {
  auto stored = numbers(data.view().stored);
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
  const bool by_columns = arguments.consensus && arguments.documents == Documents::columns;
  with_input(arguments, options, arguments.precision, processes, processes.share(by_columns),
             [&](auto data) { fit_dataset(std::move(data), arguments, options, processes); });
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
    if (processes.is_first()) print_survey(survey);
  });
}

}  // namespace cunmf::cli
