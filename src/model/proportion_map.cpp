#include <algorithm>
#include <tuple>

#include <fmt/core.h>

#include <cunmf/error.hpp>
#include <cunmf/topics.hpp>

namespace cunmf {

ProportionMap map_proportions(DenseView<const double> proportions, Index most_bands,
                              const std::vector<Index>& groups) {
  const Index rows = proportions.rows;
  const Index k = proportions.cols;
  if (proportions.memory != Memory::host) throw InvalidInput("proportions must be in host memory");
  if (most_bands < 1) throw InvalidOption("a map of proportions needs at least one band");
  if (!groups.empty() && std::ssize(groups) != rows) {
    throw InvalidInput(
        fmt::format("there are {} group labels for {} documents", groups.size(), rows));
  }
  std::vector<std::tuple<Index, Index, double, Index>> keys(rows);
  for (Index row = 0; row < rows; ++row) {
    Index main = k;
    double largest = 0;
    for (Index topic = 0; topic < k; ++topic) {
      if (!(proportions(row, topic) > largest)) continue;
      main = topic;
      largest = proportions(row, topic);
    }
    keys[row] = {groups.empty() ? 0 : groups[row], main, -largest, row};
  }
  std::sort(keys.begin(), keys.end());

  const Index bands = std::min(rows, most_bands);
  ProportionMap map{{}, DenseMatrix<double>(bands, k)};
  for (const auto& key : keys) map.order.push_back(std::get<3>(key));
  for (Index band = 0; band < bands; ++band) {
    const Index begin = band * rows / bands;
    const Index end = (band + 1) * rows / bands;
    for (Index place = begin; place < end; ++place) {
      for (Index topic = 0; topic < k; ++topic) {
        map.bands(band, topic) +=
            proportions(map.order[place], topic) / static_cast<double>(end - begin);
      }
    }
  }
  return map;
}

}  // namespace cunmf
