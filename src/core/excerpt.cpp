#include "core/excerpt.hpp"

#include <algorithm>
#include <memory>
#include <type_traits>

#include <fmt/core.h>
#include <iconv.h>

namespace cunmf {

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

}  // namespace cunmf
