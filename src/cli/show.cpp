// A result as text and tables. A topic's number is always its place in W and H, from 1,
// so that it is the same in a fit, in its transforms and in every table.
#include <iterator>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include <cunmf/cunmf.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "io/output.hpp"
#include "io/records.hpp"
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
  const auto write = [&](const auto& model) {
    if (arguments.output.empty()) return fmt::print("{}", csv_of(model, arguments.table));
    Arguments fit = arguments;
    fit.input =
        model.input;  // all that an older folder, or one that was moved, knows of its sources
    std::vector<std::string> inputs = input_files(fit);
    inputs.insert(inputs.end(), model.sources.begin(), model.sources.end());
    check_output_file(arguments.output, "-o", inputs);
    const std::string text = csv_of(model, arguments.table);
    write_out([&](const Cancelled&) { io::replace_file(arguments.output, text); });
  };
  std::visit(write, load(arguments.result));
}

}  // namespace cunmf::cli
