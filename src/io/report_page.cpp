// A model as one HTML page. All of the user's text goes through text().
#include "io/report_page.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include <fmt/core.h>

#include <cunmf/report.hpp>

#include "core/excerpt.hpp"
#include "io/axes.hpp"
#include "io/output.hpp"
#include "io/report_charts.hpp"
#include "io/result_folder.hpp"

namespace cunmf {
namespace io {
namespace {

constexpr std::string_view signature =
    R"(<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta name="generator" content="cunmf">)";

constexpr std::string_view head = R"(
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.4 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 68rem;
  margin: 2rem auto; padding: 0 1rem; print-color-adjust: exact }
h1 { font-size: 1.6rem; margin-bottom: .3rem } h2 { font-size: 1.2rem; margin: 2rem 0 .3rem }
h3 { font-size: 1rem; margin: 0 } h4 { font-size: .85rem; margin: .7rem 0 .2rem }
p { margin: .3rem 0 .7rem } p, h4, th, figcaption, .number { color: #555 } a { color: inherit }
bdi { overflow-wrap: anywhere } .wide { overflow-x: auto }
table { border-collapse: collapse; width: 100% } th { text-align: left; font-weight: 600 }
.wide td, .wide th { padding: .25rem .8rem .25rem 0; border-bottom: 1px solid #e4e4e4 }
td { vertical-align: top } .wide td:last-child { min-width: 18rem; width: 70% }
.wide td:first-child { min-width: 9rem }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; width: 3.4em }
.key { display: inline-block; width: .75em; height: .75em; margin-right: .4em; background: var(--c) }
.legend span { display: inline-block; margin-right: 1rem }
.stack { width: 100%; height: 16rem; shape-rendering: crispEdges }
.cards, .charts { display: grid; gap: 1rem }
.cards { grid-template-columns: repeat(auto-fill, minmax(min(15rem, 100%), 1fr)) }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)) }
section { border: 1px solid #ddd; border-top: 4px solid var(--c); padding: .7rem;
  font-size: .9rem; break-inside: avoid } section:target { outline: 2px solid var(--c) }
.bar { width: 30% } .bar div { height: .7em; margin-top: .35em; background: var(--c) }
figure { margin: 0 } text { font-size: 12px; fill: #555 } .rule { stroke: #e4e4e4 }
polyline { fill: none; stroke: #1f77b4; stroke-width: 2 }
</style>
)";

std::string escaped(std::string_view label) {
  constexpr std::size_t longest = 240;
  std::size_t length = std::min(label.size(), longest);
  while (length > 0 && length < label.size() && (label[length] & 0xC0) == 0x80) --length;
  std::string html;
  for (const char c : printable(label.substr(0, length))) {
    html += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : std::string(1, c);
  }
  return length < label.size() ? html + "…" : html;
}

// Isolated, so that a label that runs from right to left does not reorder its neighbours.
std::string text(std::string_view label) {
  return fmt::format("<bdi>{}</bdi>", escaped(label));
}

std::string percent(double share) {
  return fmt::format("{:.1f}%", 100 * share);
}

std::string score(double value) {
  return std::isnan(value) ? "–" : fmt::format("{:.2f}", value);
}

std::string number_cell(const std::string& number) {
  return fmt::format(R"(<td class="number">{}</td>)", number);
}

class Page {
 public:
  Page(const Description& model, const Report& fit, const std::vector<Topic>& topics,
       const std::vector<double>& coherence)
      : model_(model),
        fit_(fit),
        topics_(topics),
        coherence_(coherence),
        order_(heaviest_first(topics)) {}

  [[nodiscard]] std::string html(const DenseMatrix<double>& proportions, Index terms) const {
    // A Python estimator keeps no W, and saves its sums under this label.
    const bool has_documents = *documents_of(model_).labels != Labels{"all rows"};
    std::string page = std::string(signature) + std::string(head);
    page += heading(has_documents ? fmt::format("{} documents and ", proportions.rows) : "", terms);
    page += overview();
    if (has_documents) page += mixtures(proportions);
    page += fmt::format(
        "<h2>Terms and documents</h2>\n<p>Beside a term is its share of the topic. {}</p>\n"
        "<div class=\"cards\">\n",
        has_documents ? "Beside a document is the topic's share of it."
                      : "This model was saved without its documents.");
    for (Index rank = 0; rank < std::ssize(order_); ++rank) page += card(rank, has_documents);
    return page + "</div>\n" + convergence() + "</html>\n";
  }

 private:
  [[nodiscard]] std::string title(Index topic) const {
    const std::string name = topic_name(model_, topic);
    return name.empty() ? fmt::format("Topic {}", topic + 1)
                        : fmt::format("{}. {}", topic + 1, text(name));
  }

  [[nodiscard]] std::string key(Index rank) const {
    return fmt::format(R"(<i class="key" style="--c:{}"></i>)", colour_at(order_, rank));
  }

  [[nodiscard]] std::string heading(const std::string& documents, Index terms) const {
    const std::string topics =
        fmt::format("{} topic{}", topics_.size(), topics_.size() == 1 ? "" : "s");
    const std::string source = std::filesystem::path(model_.input).filename();
    const std::string name = source.empty() ? topics : topics + " of " + escaped(source);
    const double beta = model_.options.beta;
    return fmt::format("<title>{0}</title>\n<h1>{0}</h1>\n<p>{1}{2} terms{3}, under {4}.</p>\n",
                       name, documents, terms, model_.idf.empty() ? "" : ", weighted by tf-idf",
                       beta == frobenius ? "the Frobenius loss"
                       : beta == kullback_leibler
                           ? "the Kullback–Leibler divergence"
                           : fmt::format("the β-divergence with β = {}", beta));
  }

  [[nodiscard]] std::string overview() const {
    std::string table =
        "<h2>Topics</h2>\n<div class=\"wide\"><table id=\"topics\">\n"
        "<tr><th>Topic</th><th class=\"number\">Share</th>";
    if (!model_.stability.empty()) table += R"(<th class="number">Stability</th>)";
    if (!coherence_.empty()) table += R"(<th class="number">Coherence</th>)";
    table += "<th>Terms</th></tr>\n";
    for (Index rank = 0; rank < std::ssize(order_); ++rank) {
      const Index topic = order_[rank];
      table += fmt::format(R"(<tr><td>{}<a href="#topic-{}">{}</a></td>{})", key(rank), topic + 1,
                           title(topic), number_cell(percent(topics_[topic].share)));
      if (!model_.stability.empty()) table += number_cell(score(model_.stability[topic]));
      if (!coherence_.empty()) table += number_cell(score(coherence_[topic]));
      std::string terms;
      for (const Topic::Entry& term : topics_[topic].terms) {
        terms += terms.empty() ? "" : ", ";
        terms += text(terms_of(model_).label(term.position));
      }
      table += fmt::format("<td>{}</td></tr>\n", topics_[topic].share > 0 ? terms : dead);
    }
    table += "</table></div>\n";
    if (coherence_.empty()) return table;
    return table +
           "<p>Coherence is the mean NPMI of pairs of these terms: −1 if they never meet in a "
           "document, 0 if as often as by chance, and 1 if always.</p>\n";
  }

  [[nodiscard]] std::string mixtures(const DenseMatrix<double>& proportions) const {
    constexpr Index most_bands = 500;
    const DenseMatrix<double> bands = map_proportions(proportions.view(), most_bands).bands;
    std::string legend;
    for (Index rank = 0; rank < std::min(std::ssize(order_), coloured_topics + 1); ++rank) {
      const bool is_rest = rank == coloured_topics && rank + 1 < std::ssize(order_);
      legend += fmt::format("<span>{}{}</span>", key(rank),
                            is_rest ? "The other topics" : title(order_[rank]));
    }
    return fmt::format(
        "<h2>Proportions</h2>\n<p>Each column shows how {} divides among the topics. Documents are "
        "sorted by their main topic, and empty ones are blank.</p>\n{}\n<p "
        "class=\"legend\">{}</p>\n",
        bands.rows == proportions.rows
            ? "a document"
            : fmt::format("a run of {} or more documents", proportions.rows / bands.rows),
        stacked_chart(bands, order_), legend);
  }

  [[nodiscard]] std::string card(Index rank, bool has_documents) const {
    const Topic& topic = topics_[order_[rank]];
    std::string html = fmt::format(
        "<section id=\"topic-{}\" style=\"--c:{}\"><h3>{}</h3><p>{}</p>\n<table class=\"terms\">",
        order_[rank] + 1, colour_at(order_, rank), title(order_[rank]),
        topic.share > 0 ? percent(topic.share) + " of the whole" : dead);
    double largest = 0;
    for (const Topic::Entry& term : topic.terms) largest = std::max(largest, term.share);
    for (const auto& [position, share] : topic.terms) {
      html += fmt::format(
          R"(<tr><td>{}</td><td class="bar"><div style="width:{:.0f}%"></div></td>{}</tr>)",
          text(terms_of(model_).label(position)), 100 * share / largest,
          number_cell(fmt::format("{:.2f}%", 100 * share)));
    }
    if (has_documents && !topic.documents.empty()) {
      html += "</table>\n<h4>Documents</h4><table class=\"documents\">";
      for (const auto& [position, share] : topic.documents) {
        html += fmt::format("<tr><td>{}</td>{}</tr>", text(documents_of(model_).label(position)),
                            number_cell(fmt::format("{:.0f}%", 100 * share)));
      }
    }
    return html + "</table></section>\n";
  }

  [[nodiscard]] std::string convergence() const {
    if (fit_.history.empty()) return "";
    return fmt::format(
        "<h2>Convergence</h2>\n<p>The {} stopped after {} iterations: {}. The loss is {:.7g}, and "
        "the relative error {:.4g}.</p>\n<div class=\"charts\">{}</div>\n",
        model_.command == "transform" ? "transform"
        : model_.stability.empty()    ? "fit"
                                      : "last solve of the consensus",
        fit_.iterations, to_string(fit_.stop_reason), fit_.loss, fit_.relative_error,
        convergence_charts(fit_.history));
  }

  static constexpr const char* dead = "Dead: it adds nothing.";

  const Description& model_;
  const Report& fit_;
  const std::vector<Topic>& topics_;
  const std::vector<double>& coherence_;
  std::vector<Index> order_;
};

bool lie_within(const std::vector<Topic::Entry>& entries, Index count) {
  return std::ranges::all_of(entries, [&](const Topic::Entry& entry) {
    return entry.position >= 0 && entry.position < count;
  });
}

}  // namespace

bool is_report(const std::filesystem::path& file) {
  std::string start(signature.size(), '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start == signature;
}

}  // namespace io

template <class T>
void save_report(const Model<T>& model, const std::vector<Topic>& topics,
                 const std::filesystem::path& file, const std::vector<double>& coherence) {
  io::check_sizes(model);
  const DenseMatrix<double> proportions = model.proportions();
  const Index terms = model.documents == Documents::rows ? model.H.cols : model.W.rows;
  const auto is_of_model = [&](const Topic& topic) {
    return io::lie_within(topic.terms, terms) && io::lie_within(topic.documents, proportions.rows);
  };
  if (std::ssize(topics) != model.H.rows || !std::ranges::all_of(topics, is_of_model) ||
      !(coherence.empty() || coherence.size() == topics.size())) {
    throw InvalidInput("the topics or their coherence are not those of this model");
  }
  io::check_output_file(file, model.sources, "the report");
  io::replace_file(file, io::Page(model, model, topics, coherence).html(proportions, terms));
}

template void save_report(const Model<float>&, const std::vector<Topic>&,
                          const std::filesystem::path&, const std::vector<double>&);
template void save_report(const Model<double>&, const std::vector<Topic>&,
                          const std::filesystem::path&, const std::vector<double>&);

}  // namespace cunmf
