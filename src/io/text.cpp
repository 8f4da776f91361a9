#include "io/text.hpp"

#include <algorithm>
#include <memory>
#include <type_traits>

#include <fast_float/fast_float.h>
#include <fmt/core.h>
#include <iconv.h>

namespace cunmf::io {

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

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

bool is_utf8(std::string_view text) {
  thread_local const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> decoder(
      iconv_open("WCHAR_T", "UTF-8"), iconv_close);
  std::wstring decoded(text.size(), L'\0');
  char* in = const_cast<char*>(text.data());
  char* out = reinterpret_cast<char*>(decoded.data());
  std::size_t in_left = text.size();
  std::size_t out_left = decoded.size() * sizeof(wchar_t);
  iconv(decoder.get(), &in, &in_left, &out, &out_left);
  return in_left == 0;
}

std::string printable(std::string_view text) {
  std::string shown(text);
  std::replace_if(
      shown.begin(), shown.end(), [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return shown;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t limit = 40;
  std::size_t length = std::min(text.size(), limit);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  std::string shown = printable(text.substr(0, length));
  if (!is_utf8(shown)) {
    std::replace_if(shown.begin(), shown.end(), [](unsigned char c) { return c > 0x7F; }, '?');
  }
  return fmt::format("\"{}{}\"", shown, length < text.size() ? "..." : "");
}

const char* scan_number(const char* begin, const char* end, double& value) {
  const char* digits = end - begin > 1 && begin[0] == '+' && begin[1] != '-' ? begin + 1 : begin;
  const auto parsed = fast_float::from_chars(digits, end, value);
  return parsed.ec == std::errc::invalid_argument ? begin : parsed.ptr;
}

std::optional<double> to_number(std::string_view text) {
  double value = 0;
  const char* begin = text.data();
  const char* end = begin + text.size();
  if (text.empty() || scan_number(begin, end, value) != end) return std::nullopt;
  return value;
}

}  // namespace cunmf::io
