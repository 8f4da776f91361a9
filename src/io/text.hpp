// Small operations on text that the readers share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/excerpt.hpp"

namespace cunmf::io {

constexpr bool is_blank(char c) {
  return c == ' ' || c == '\t' || c == '\r';
}
constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

constexpr std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::vector<std::string_view> words(std::string_view text);
/// ASCII letters only.
std::string lowercase(std::string_view text);

/// Whether the text, in any case, is one of the patterns "exact|start*|*end|*part*".
bool matches(std::string_view text, std::string_view patterns);

/// The first few names in quotes, for a message.
std::string listed(const std::vector<std::string>& names);

/// Reads the number that [begin, end) starts with. Returns its end, or `begin` if there is none.
/// One beyond the range of double becomes infinite.
const char* scan_number(const char* begin, const char* end, double& value);
/// Nothing unless the whole text is one number.
[[gnu::always_inline]] inline std::optional<double> to_number(std::string_view text) {
  // Most numbers are short and have no exponent. Their digits and their power of ten are then
  // exact, so one division rounds them rightly.
  constexpr std::size_t exact_digits = 15;
  if (text.empty()) return std::nullopt;
  if (text.size() <= exact_digits && is_digit(text[0])) {
    std::int64_t digits = 0;
    std::int64_t power = 1;
    const char* at = text.data();
    const char* end = at + text.size();
    for (; at != end && is_digit(*at); ++at) digits = digits * 10 + (*at - '0');
    if (at == end) return static_cast<double>(digits);
    if (*at == '.') {
      for (++at; at != end && is_digit(*at); ++at, power *= 10) digits = digits * 10 + (*at - '0');
      if (at == end) return static_cast<double>(digits) / static_cast<double>(power);
    }
  }
  double value = 0;
  const char* begin = text.data();
  const char* end = begin + text.size();
  return scan_number(begin, end, value) == end ? std::optional(value) : std::nullopt;
}

}  // namespace cunmf::io
