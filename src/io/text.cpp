#include "io/text.hpp"

#include <algorithm>

#include <fast_float/fast_float.h>
#include <fmt/core.h>

namespace cunmf::io {

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  while (!(text = trimmed(text)).empty()) {
    found.push_back(text.substr(0, text.find_first_of(" \t\r")));
    text.remove_prefix(found.back().size());
  }
  return found;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

bool matches(std::string_view text, std::string_view patterns) {
  const std::string lower = lowercase(text);
  for (std::size_t begin = 0, end = 0; end != patterns.size(); begin = end + 1) {
    end = std::min(patterns.find('|', begin), patterns.size());
    const std::string_view pattern = patterns.substr(begin, end - begin);
    const bool any_start = pattern.starts_with('*');
    const bool any_end = pattern.ends_with('*');
    const std::string_view part = pattern.substr(any_start, pattern.size() - any_start - any_end);
    if (any_start ? (any_end ? lower.find(part) != lower.npos : lower.ends_with(part))
                  : (any_end ? lower.starts_with(part) : lower == part)) {
      return true;
    }
  }
  return false;
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 12;
  std::string list;
  for (std::size_t i = 0; i < names.size() && i < most; ++i) {
    list.append(i > 0 ? ", " : "").append(excerpt(names[i]));
  }
  return names.size() > most ? fmt::format("{} and {} more", list, names.size() - most) : list;
}

const char* scan_number(const char* begin, const char* end, double& value) {
  const char* digits = end - begin > 1 && begin[0] == '+' && begin[1] != '-' ? begin + 1 : begin;
  const auto parsed = fast_float::from_chars(digits, end, value);
  return parsed.ec == std::errc::invalid_argument ? begin : parsed.ptr;
}

}  // namespace cunmf::io
