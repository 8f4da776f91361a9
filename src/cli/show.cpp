// The commands that take a result: as text, tables and a page, and with new names. A topic's number
// is always its place in W and H, from 1, so that it is the same in a fit and in its transforms.
#include <cmath>
#include <iterator>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

#include <cunmf/canonical.hpp>
#include <cunmf/report.hpp>
#include <cunmf/topics.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/processes.hpp"
#include "cli/read_input.hpp"
#include "core/excerpt.hpp"
#include "io/axes.hpp"
#include "io/output.hpp"
#include "io/records.hpp"
#include "io/report_page.hpp"
#include "io/result_folder.hpp"

namespace cunmf::cli {
namespace {

// A row for each position on the axis, and a column for each topic.
template <class T, class Value>
std::string csv_table(const Model<T>& model, const io::Axis& axis, DenseView<const Value> values) {
  std::string text = axis.name;
  const auto out = std::back_inserter(text);
  for (Index topic = 0; topic < values.cols; ++topic) {
    const std::string name = io::topic_name(model, topic);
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
  if (table == Table::W) return csv_table(model, io::rows_of(model), model.W.view());
  if (table == Table::H) {
    return csv_table(model, io::columns_of(model), model.H.view().transposed());
  }
  if (table == Table::proportions) {
    const DenseMatrix<double> proportions = model.proportions();
    return csv_table(model, io::documents_of(model), proportions.view());
  }
  if (table == Table::components) {
    const Canonical form = canonical(model.W.view(), model.H.view());
    const auto& profiles =
        model.documents == Documents::rows ? form.column_profiles : form.row_profiles;
    return csv_table(model, io::terms_of(model), profiles.view().transposed());
  }
  std::vector<double> shares;
  for (const Topic& topic : topics(model, {0, 0})) shares.push_back(topic.share);
  const Labels name = {"share"};
  return csv_table(model, {"weight", &name}, dense(std::as_const(shares).data(), 1, model.H.rows));
}

// Empty unless the command was given the data.
template <class T>
std::vector<double> coherence_in_input(const std::vector<Topic>& found, const Model<T>& model,
                                       const Arguments& arguments) {
  if (arguments.input.empty()) return {};
  Options options = arguments.options;
  if (options.missing == Missing::error) options.missing = model.options.missing;
  const Precision precision = std::is_same_v<T, float> ? Precision::f32 : Precision::f64;
  Processes alone;
  auto data = std::get<Dataset<T>>(read_input(arguments, options, precision, alone, {}));
  tell(data.notes);
  return coherence(found, model, std::move(data));
}

void print_topics(const Description& model, const std::vector<Topic>& found,
                  const std::vector<double>& coherence) {
  for (const Index place : heaviest_first(found)) {
    const Topic& topic = found[place];
    fmt::print("topic {:<{}} {:5.1f}%", place + 1, std::to_string(found.size()).size(),
               100 * topic.share);
    if (const std::string name = io::topic_name(model, place); !name.empty()) {
      fmt::print("  [{}]", printable(name));
    }
    if (!model.stability.empty()) fmt::print("  stability {:.2f}", model.stability[place]);
    if (!coherence.empty()) {
      const double npmi = coherence[place];
      fmt::print("  coherence {:>5}", std::isnan(npmi) ? "-" : fmt::format("{:.2f}", npmi));
    }
    if (topic.share == 0) fmt::print("  (dead: it adds nothing)");
    const char* separator = "  ";
    for (const Topic::Entry& term : topic.terms) {
      fmt::print("{}{}", std::exchange(separator, ", "),
                 printable(io::terms_of(model).label(term.position)));
    }
    fmt::print("\n");
    for (const auto& [position, share] : topic.documents) {
      fmt::print("    {:3.0f}%  {}\n", 100 * share,
                 printable(io::documents_of(model).label(position)));
    }
  }
}

void check_output(const std::string& file, const Arguments& arguments, const Description& model) {
  // The input's name is all that an older folder, or one that was moved, knows of its sources.
  std::vector<std::string> inputs = input_files(arguments);
  for (const auto& more : {model.sources, input_files({.input = model.input})}) {
    inputs.insert(inputs.end(), more.begin(), more.end());
  }
  io::check_output_file(file, inputs, "-o");
}

}  // namespace

void run_topics(const Arguments& arguments) {
  const auto print = [&](const auto& model) {
    const std::vector<Topic> found = topics(model, arguments.listing);
    print_topics(model, found, coherence_in_input(found, model, arguments));
  };
  std::visit(print, load(arguments.result));
}

void run_export(const Arguments& arguments) {
  const auto write = [&](const auto& model) {
    if (arguments.output.empty()) return fmt::print("{}", csv_of(model, arguments.table));
    check_output(arguments.output, arguments, model);
    const std::string text = csv_of(model, arguments.table);
    write_out([&](const Cancelled&) { io::replace_file(arguments.output, text); });
  };
  std::visit(write, load(arguments.result));
}

void run_report(const Arguments& arguments) {
  std::string file = arguments.output;
  if (file.empty()) {
    file = std::filesystem::path(arguments.result) / "report.html";
    if (std::error_code error; std::filesystem::exists(file, error) && !io::is_report(file)) {
      throw WriteError(file + " is there, and cunmf did not write it; name a file with -o");
    }
  }
  const auto write = [&](const auto& model) {
    check_output(file, arguments, model);
    const std::vector<Topic> found = topics(model, arguments.listing);
    const std::vector<double> coherence = coherence_in_input(found, model, arguments);
    write_out([&](const Cancelled&) { save_report(model, found, file, coherence); });
  };
  std::visit(write, load(arguments.result));
  if (arguments.output.empty()) fmt::print("{}\n", file);
}

void run_name(const Arguments& arguments) {
  const auto rename = [&](auto model) {
    model.component_labels = renamed(model.component_labels, model.H.rows, arguments.names);
    write_out([&](const Cancelled& cancelled) { save(model, arguments.result, cancelled); });
  };
  std::visit(rename, load(arguments.result));
}

}  // namespace cunmf::cli
