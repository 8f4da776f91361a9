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
#include "io/records.hpp"
#include "io/result_folder.hpp"
#include "io/text.hpp"

namespace cunmf::cli {
namespace {

struct Axis {
  const char* name;
  const io::Labels* labels;

  [[nodiscard]] std::string label(Index position) const {
    return labels->empty() ? fmt::format("{} {}", name, position + 1) : (*labels)[position];
  }
};

// The canonical form in terms of documents and terms, whichever way round V was.
struct Topics {
  Axis documents;
  Axis terms;
  std::vector<Index> order;
  std::vector<double> shares;
  DenseMatrix<double> profiles;     ///< k × terms
  DenseMatrix<double> proportions;  ///< documents × k

  template <class T>
  explicit Topics(const io::Saved<T>& saved)
      : documents{"row", &saved.row_labels}, terms{"column", &saved.column_labels} {
    Canonical form = canonical(saved.result.W.view(), saved.result.H.view());
    const bool by_rows = saved.documents == io::Documents::rows;
    if (!by_rows) std::swap(documents, terms);
    order = std::move(form.order);
    profiles = std::move(by_rows ? form.column_profiles : form.row_profiles);
    proportions = std::move(by_rows ? form.row_proportions : form.column_proportions);
    const double total = std::accumulate(form.weights.begin(), form.weights.end(), 0.0);
    for (const double weight : form.weights) shares.push_back(total > 0 ? weight / total : 0);
  }

  /// For each topic, its place in the canonical form.
  [[nodiscard]] std::vector<Index> ranks() const {
    std::vector<Index> rank(order.size());
    for (Index i = 0; i < std::ssize(order); ++i) rank[order[i]] = i;
    return rank;
  }
};

// A row for each position on the axis, and a column for each topic.
template <class Value>
std::string csv_table(const Axis& axis, Index rows, Index k, const Value& value) {
  std::string text = axis.name;
  const auto out = std::back_inserter(text);
  for (Index topic = 0; topic < k; ++topic) fmt::format_to(out, ",topic {}", topic + 1);
  for (Index row = 0; row < rows; ++row) {
    fmt::format_to(out, "\n{}", io::label_cell(axis.label(row)));
    for (Index topic = 0; topic < k; ++topic) fmt::format_to(out, ",{}", value(row, topic));
  }
  return text + '\n';
}

template <class T>
std::string csv_of(const io::Saved<T>& saved, Table table) {
  const auto& W = saved.result.W;
  const auto& H = saved.result.H;
  const Index k = H.rows;
  if (table == Table::W) return csv_table({"row", &saved.row_labels}, W.rows, k, W.view());
  if (table == Table::H) {
    return csv_table({"column", &saved.column_labels}, H.cols, k, H.view().transposed());
  }
  const Topics topics(saved);
  const auto by_topic = [rank = topics.ranks()](DenseView<const double> ranked) {
    return [=](Index row, Index topic) { return static_cast<T>(ranked(row, rank[topic])); };
  };
  if (table == Table::proportions) {
    return csv_table(topics.documents, topics.proportions.rows, k,
                     by_topic(topics.proportions.view()));
  }
  if (table == Table::components) {
    return csv_table(topics.terms, topics.profiles.cols, k,
                     by_topic(topics.profiles.view().transposed()));
  }
  const io::Labels name = {"share"};
  return csv_table({"weight", &name}, 1, k, by_topic(dense(topics.shares.data(), 1, k)));
}

std::string figure(double value) {
  return std::isnan(value) ? "-" : fmt::format("{:#.4g}", value);
}

}  // namespace

void run_topics(const Arguments& arguments) {
  const auto print = [&](const auto& saved) {
    const Topics topics(saved);
    const Index k = std::ssize(topics.order);
    for (Index rank = 0; rank < k; ++rank) {
      const Index topic = topics.order[rank];
      fmt::print("topic {:<{}} {:5.1f}%", topic + 1, std::to_string(k).size(),
                 100 * topics.shares[rank]);
      if (!saved.stability.empty()) fmt::print("  stability {:.2f}", saved.stability[topic]);
      if (topics.shares[rank] == 0) fmt::print("  (dead: it adds nothing)");
      const char* separator = "  ";
      for (const Index term : top_entries(topics.profiles, rank, arguments.top)) {
        fmt::print("{}{}", std::exchange(separator, ", "), io::printable(topics.terms.label(term)));
      }
      fmt::print("\n");
    }
  };
  std::visit(print, io::load(arguments.result));
}

void run_export(const Arguments& arguments) {
  const std::string text =
      std::visit([&](const auto& saved) { return csv_of(saved, arguments.table); },
                 io::load(arguments.result));
  if (arguments.output.empty()) return fmt::print("{}", text);
  if (io::is_result_file(arguments.output)) {
    throw InvalidOption(arguments.output + " is part of a result; choose another file for -o");
  }
  write_out([&](const io::Cancelled&) { io::replace_file(arguments.output, text); });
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
  line("dead components",
       fmt::format("{} of {}{}", report.dead_components, k,
                   report.dead_components > 0 ? "; try a smaller k or weaker penalties" : ""));
}

void print_survey(const RankSurvey& survey) {
  fmt::print("{:>5} {:>16} {:>10} {:>15} {:>10}\n", "k",
             survey.method == HoldOut::thinning ? "held-out KL" : "held-out error", "stability",
             "training error", "SVD bound");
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
