#include "io/report_charts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include <fmt/core.h>

namespace cunmf::io {
namespace {

struct Point {
  Index iteration;
  double value;
};

// No more than a chart can show, with the first and the last among them.
std::vector<Point> thinned(const std::vector<Point>& points) {
  constexpr std::size_t most = 400;
  if (points.size() <= most) return points;
  std::vector<Point> kept;
  kept.reserve(most);
  for (std::size_t i = 0; i < most; ++i)
    kept.push_back(points[i * (points.size() - 1) / (most - 1)]);
  return kept;
}

// `ticks` rise, and the first and last of them bound the values.
std::string line_chart(const char* title, const std::vector<Point>& points, Index iterations,
                       const std::vector<double>& ticks,
                       const std::function<std::string(double)>& tick_text) {
  constexpr double left = 76;
  constexpr double right = 460;
  constexpr double top = 10;
  constexpr double bottom = 200;
  const auto x = [&](Index iteration) {
    return std::lerp(left, right, static_cast<double>(iteration) / static_cast<double>(iterations));
  };
  const auto y = [&](double value) {
    return std::lerp(bottom, top, (value - ticks.front()) / (ticks.back() - ticks.front()));
  };
  std::string svg = fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 480 240" role="img" aria-label="{0}">)",
      title);
  for (const double tick : ticks) {
    svg += fmt::format(
        R"(<path class="rule" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4}</text>)",
        left, y(tick), right, left - 6, tick_text(tick));
  }
  for (const Index iteration : {Index{0}, iterations}) {
    svg += fmt::format(R"(<text x="{}" y="218" text-anchor="middle">{}</text>)", x(iteration),
                       iteration);
  }
  svg += R"(<text x="268" y="218" text-anchor="middle">Iteration</text><polyline points=")";
  for (const auto& [iteration, value] : thinned(points)) {
    svg += fmt::format("{:.1f},{:.1f} ", x(iteration), y(value));
  }
  return svg + "\"/></svg></figure>\n";
}

std::pair<double, double> range_of(const std::vector<Point>& points) {
  const auto [least, most] = std::ranges::minmax(points, {}, &Point::value);
  return {least.value, most.value};
}

}  // namespace

const char* colour_at(const std::vector<Index>& order, Index rank) {
  // Tableau's twenty, which Python's plots use too, less the greys.
  constexpr std::array<const char*, coloured_topics> colours = {
      "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b",
      "#e377c2", "#bcbd22", "#17becf", "#aec7e8", "#ffbb78", "#98df8a",
      "#ff9896", "#c5b0d5", "#c49c94", "#f7b6d2", "#dbdb8d", "#9edae5"};
  // Where there are enough, a topic has the same colour in a fit, its transforms and its plots.
  if (std::ssize(order) <= coloured_topics) return colours.at(order[rank]);
  return rank < coloured_topics ? colours.at(rank) : "#b0b0b0";
}

std::string stacked_chart(const DenseMatrix<double>& bands, const std::vector<Index>& order) {
  constexpr int height = 500;
  // Each layer is filled from its lower edge to the top, over the layers that come after it.
  std::string layers;
  std::vector<double> edge(bands.rows);
  for (Index rank = 0; rank < std::ssize(order); ++rank) {
    for (Index band = 0; band < bands.rows; ++band) edge[band] += bands(band, order[rank]);
    if (rank >= coloured_topics && rank + 1 < std::ssize(order)) continue;
    std::string path = fmt::format(R"(<path fill="{}" d="M0 0)", colour_at(order, rank));
    for (const double depth : edge) path += fmt::format("V{:.0f}h1", height * depth);
    layers.insert(0, path + "V0z\"/>\n");
  }
  return fmt::format(
      R"(<svg class="stack" viewBox="0 0 {} {}" preserveAspectRatio="none" role="img" )"
      R"(aria-label="How the documents divide among the topics">{}</svg>)",
      bands.rows, height, layers);
}

std::string convergence_charts(const std::vector<double>& history) {
  std::vector<Point> losses;
  for (Index at = 0; at < std::ssize(history); ++at) {
    if (std::isfinite(history[at])) losses.push_back({at, history[at]});
  }
  if (losses.size() < 2) return "";
  const Index iterations = std::ssize(history) - 1;
  const auto [least, most] = range_of(losses);
  const double ceiling = most > least ? most : least + std::max(std::abs(least), 1.0);
  std::string charts =
      line_chart("Loss", losses, iterations, {least, std::midpoint(least, ceiling), ceiling},
                 [](double loss) { return fmt::format("{:.5g}", loss); });

  std::vector<Point> excess;
  for (const auto& [iteration, loss] : losses) {
    if (loss > least) excess.push_back({iteration, std::log10(loss - least)});
  }
  if (excess.size() < 2) return charts;
  const auto [low, high] = range_of(excess);
  const double step = std::floor((high - low) / 6) + 1;
  std::vector<double> powers = {std::floor(low)};
  while (powers.back() <= high) powers.push_back(powers.back() + step);
  return charts + line_chart("Loss above the least reached", excess, iterations, powers,
                             [](double power) { return fmt::format("{:g}", std::pow(10, power)); });
}

}  // namespace cunmf::io
