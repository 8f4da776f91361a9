// The pictures of a report, as SVG within HTML. None holds any of the user's text.
#pragma once

#include <string>
#include <vector>

#include <cunmf/matrix.hpp>

namespace cunmf::io {

/// Topics past the heaviest so many share one grey.
inline constexpr Index coloured_topics = 18;

/// Of the topic at this place in `order`, which is heaviest first.
const char* colour_at(const std::vector<Index>& order, Index rank);

/// A column for each row of `bands`, with the topics stacked in this order.
std::string stacked_chart(const DenseMatrix<double>& bands, const std::vector<Index>& order);

/// The loss, and how far it was above the least. Empty if there are no two finite values.
std::string convergence_charts(const std::vector<double>& history);

}  // namespace cunmf::io
