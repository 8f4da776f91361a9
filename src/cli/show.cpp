// Everything that is printed on stdout. A topic's number is always its place in W and H, from 1,
// so that it is the same in a fit, in its transforms and in every table.
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include <cunmf/cunmf.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "io/output.hpp"
#include "io/records.hpp"
#include "io/report_fields.hpp"
#include "io/result_folder.hpp"
#include "io/text.hpp"

namespace cunmf::cli {
namespace {

struct Axis {
  const char* name;
  const Labels* labels;

  [[nodiscard]] std::string label(Index position) const {
    return labels->empty() ? fmt::format("{} {}", name, position + 1) : (*labels)[position];
  }
};

// The canonical form in terms of documents and terms, whichever way round V was.
struct Topics {
  Axis documents;
  Axis terms;
  std::vector<Index> order;  ///< heaviest first
  std::vector<double> shares;
  DenseMatrix<double> profiles;     ///< k × terms
  DenseMatrix<double> proportions;  ///< documents × k

  template <class T>
  explicit Topics(const Model<T>& model)
      : documents{"row", &model.row_labels}, terms{"column", &model.column_labels} {
    Canonical form = canonical(model.W.view(), model.H.view());
    const bool by_rows = model.documents == Documents::rows;
    if (!by_rows) std::swap(documents, terms);
    order = std::move(form.order);
    profiles = std::move(by_rows ? form.column_profiles : form.row_profiles);
    proportions = std::move(by_rows ? form.row_proportions : form.column_proportions);
    const double total = std::accumulate(form.weights.begin(), form.weights.end(), 0.0);
    for (const double weight : form.weights) shares.push_back(total > 0 ? weight / total : 0);
  }
};

// Empty unless it was given one.
std::string name_of(const Description& model, Index topic) {
  return model.component_labels.empty() ? "" : model.component_labels[topic];
}

// A row for each position on the axis, and a column for each topic.
template <class T, class Value>
std::string csv_table(const Model<T>& model, const Axis& axis, DenseView<const Value> values) {
  std::string text = axis.name;
  const auto out = std::back_inserter(text);
  for (Index topic = 0; topic < values.cols; ++topic) {
    const std::string name = name_of(model, topic);
    text += name.empty() ? fmt::format(",topic {}", topic + 1)
                         : fmt::format(",{}", io::label_cell(name));
  }
  for (Index row = 0; row < values.rows; ++row) {
    fmt::format_to(out, "\n{}", io::label_cell(axis.label(row)));
    for (Index topic = 0; topic < values.cols; ++topic) {
      fmt::format_to(out, ",{}", static_cast<T>(values(row, topic)));
    }
  }
  return text + '\n';
}

template <class T>
std::string csv_of(const Model<T>& model, Table table) {
  if (table == Table::W) return csv_table(model, {"row", &model.row_labels}, model.W.view());
  if (table == Table::H) {
    return csv_table(model, {"column", &model.column_labels}, model.H.view().transposed());
  }
  const Topics topics(model);
  if (table == Table::proportions) {
    return csv_table(model, topics.documents, topics.proportions.view());
  }
  if (table == Table::components) {
    return csv_table(model, topics.terms, topics.profiles.view().transposed());
  }
  const Labels name = {"share"};
  return csv_table(model, {"weight", &name}, dense(topics.shares.data(), 1, model.H.rows));
}

std::string figure(double value) {
  return std::isnan(value) ? "-" : fmt::format("{:#.4g}", value);
}

}  // namespace

void run_topics(const Arguments& arguments) {
  const auto print = [&](const auto& model) {
    const Topics topics(model);
    const Index k = std::ssize(topics.order);
    for (const Index topic : topics.order) {
      fmt::print("topic {:<{}} {:5.1f}%", topic + 1, std::to_string(k).size(),
                 100 * topics.shares[topic]);
      if (const std::string name = name_of(model, topic); !name.empty())
        fmt::print("  [{}]", printable(name));
      if (!model.stability.empty()) fmt::print("  stability {:.2f}", model.stability[topic]);
      if (topics.shares[topic] == 0) fmt::print("  (dead: it adds nothing)");
      const char* separator = "  ";
      for (const Index term : top_entries(topics.profiles, topic, arguments.top)) {
        fmt::print("{}{}", std::exchange(separator, ", "), printable(topics.terms.label(term)));
      }
      fmt::print("\n");
    }
  };
  std::visit(print, load(arguments.result));
}

void run_export(const Arguments& arguments) {
  const std::string text = std::visit(
      [&](const auto& model) { return csv_of(model, arguments.table); }, load(arguments.result));
  if (arguments.output.empty()) return fmt::print("{}", text);
  if (io::is_result_file(arguments.output)) {
    throw InvalidOption(arguments.output + " is part of a result; choose another file for -o");
  }
  write_out([&](const Cancelled&) { io::replace_file(arguments.output, text); });
}

void run_info() {
  const SystemInfo info = system_info();
  fmt::print("cunmf {}\ncpu     {}, {} threads\n", info.version, info.instruction_set,
             info.threads);
  for (std::size_t index = 0; index < info.gpus.size(); ++index) {
    const GpuInfo& gpu = info.gpus[index];
    fmt::print("cuda:{}  {}, sm_{}, {:.1f} GiB\n", index, gpu.name, gpu.compute_capability,
               static_cast<double>(gpu.memory_bytes) / (1 << 30));
  }
  if (!info.no_gpu_reason.empty()) fmt::print("no GPU  {}\n", info.no_gpu_reason);
}

void print_summary(const Report& report, Index k, const Options& options) {
  const auto line = [](const char* name, const std::string& value) {
    fmt::print("  {:<16} {}\n", name, value);
  };
  line("device", report.device_reason.empty()
                     ? report.device
                     : fmt::format("{} ({})", report.device, report.device_reason));
  if (options.restarts > 1) line("restarts", std::to_string(options.restarts));
  line("iterations", fmt::format("{} in {:.2f} s", report.iterations, report.seconds));
  const bool cut_short = report.stop_reason == StopReason::iteration_limit && options.tolerance > 0;
  line("stopped", fmt::format("{}{}", to_string(report.stop_reason),
                              cut_short ? ", before converging; raise --max-iter" : ""));
  line("loss", fmt::format("{:.7g}", report.loss));
  line("relative error", figure(report.relative_error));
  if (report.svd_relative_error) {
    line("SVD's error", figure(*report.svd_relative_error) + ", which no fit of this rank beats");
  }
  if (io::has_prior(report)) {
    line(
        "prior",
        options.beta == frobenius
            ? fmt::format("learnt for missing entries; expect a root mean square error of about {}",
                          figure(std::sqrt(report.noise)))
            : fmt::format("learnt for missing entries; expect a mean loss of about {}",
                          figure(report.noise / 2)));
  }
  line("dead components",
       fmt::format("{} of {}{}", report.dead_components, k,
                   report.dead_components > 0 ? "; try a smaller k or weaker penalties" : ""));
}

void print_survey(const RankSurvey& survey) {
  fmt::print("{:>5} {:>16} {:>10} {:>15} {:>10}\n", "k",
             survey.by_divergence ? "held-out KL" : "held-out error", "stability", "training error",
             "SVD bound");
  for (const RankScore& score : survey.scores) {
    fmt::print("{:>5} {:>16.7g} {:>10} {:>15} {:>10}{}\n", score.k, score.held_out,
               figure(score.stability), figure(score.training_error), figure(score.svd_error),
               score.k == survey.best ? "  <-" : "");
  }
  fmt::print("\nrecommended k: {}\nnearly as good: {} to {}\nrule: {}\n", survey.best,
             survey.plateau_first, survey.plateau_last, survey.rule);
  if (survey.at_edge) fmt::print("The best k is at the edge of the range; try a wider one.\n");
}

}  // namespace cunmf::cli
