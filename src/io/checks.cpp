#include "io/checks.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace cunmf::io {

std::optional<std::string> size_problem(double rows, double cols, double stored) {
  // Offsets and factors take memory for every row and column, stored or not. Without this limit a
  // file of a few bytes could claim gigabytes.
  constexpr double max_unstored = 1 << 24;

  for (const double size : {rows, cols, stored}) {
    if (!(size >= 0) || size != std::floor(size)) {
      return fmt::format("the size {} is not a whole number of 0 or more", size);
    }
  }
  const auto problem = [&](std::string_view why) {
    return fmt::format("the matrix is {} × {}, {}", rows, cols, why);
  };
  if (rows == 0 || cols == 0) return problem("so there is nothing to factorize");
  if (std::max(rows, cols) > max_side) {
    return problem(fmt::format("but the limit is {} rows or columns", max_side));
  }
  if (std::max(rows, cols) > stored + max_unstored) {
    return problem(
        fmt::format("with {} entries; rows or columns may outnumber entries by at most {}, so "
                    "drop the empty ones",
                    stored, max_unstored));
  }
  return std::nullopt;
}

std::string describe_cell(Index row, Index col) {
  return fmt::format("row {}, column {} (counting from 1)", row + 1, col + 1);
}

void ValueCheck::append(const ValueCheck& later, Index offset) {
  for (const auto member : {&ValueCheck::refused_, &ValueCheck::out_of_range_}) {
    const auto& [count, value, place] = later.*member;
    (this->*member).add(value, {place.major + offset, place.minor}, count);
  }
}

void ValueCheck::finish(const std::string& name, const std::function<std::string(Place)>& describe,
                        std::string_view advice) const {
  if (const auto& [count, value, place] = refused_; count > 0) {
    std::string problem = fmt::format("{} is negative, and NMF needs values of 0 or more", value);
    if (std::isinf(value)) problem = "the value is infinite, or too large for float64";
    if (std::isnan(value)) {
      problem = fmt::format("the value is NaN; {} leaves such entries out",
                            spell_({"allow_missing", "true"}));
    }
    throw InvalidInput(fmt::format(
        "{}, {}: {} ({} {} negative, NaN or infinite){}{}", name, describe(place), problem, count,
        count == 1 ? "entry is" : "entries are", advice.empty() ? "" : "; ", advice));
  }
  if (const auto& [count, value, place] = out_of_range_; count > 0) {
    throw NeedsDouble(fmt::format("{}, {}: {} is outside the range of float32; use float64", name,
                                  describe(place), value));
  }
}

}  // namespace cunmf::io
