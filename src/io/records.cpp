#include "io/records.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "io/text.hpp"

namespace cunmf::io {

Index Record::filled() const {
  return cells.rend() -
         std::find_if(cells.rbegin(), cells.rend(), [](auto cell) { return !cell.empty(); });
}

std::string label_cell(std::string_view label) {
  std::string text(label.find_first_of("=+-@\t\r") == 0 ? "'" : "");
  return (std::ostringstream() << std::quoted(text.append(label), '"', '"')).str();
}

bool Records::next(Record& record) {
  const auto is_break = [](char c) { return c == '\n' || c == '\r'; };
  const bool by_blanks = separator == ' ';
  const char one = separator, other = by_blanks ? '\t' : separator;
  const auto ends_cell = [=](char c) { return c == one || c == other || is_break(c); };
  const char* end = text.data() + text.size();
  const auto past_blanks = [=](const char* at) {
    while (at != end && (*at == ' ' || (*at == '\t' && one != '\t'))) ++at;
    return at;
  };
  if (text.empty()) return false;
  const char* at = past_blanks(text.data());
  record = {line, at != end && (*at == '#' || *at == '!' || *at == '%'), std::move(record.cells)};
  record.cells.clear();
  // A comment's quotes need not pair up, so they count only where they make a cell.
  const char* limit = record.marked ? std::find_if(at, end, is_break) : end;
  Index lines = 1;
  for (bool more = at != end && !is_break(*at); more;) {
    const bool opens = at != end && *at == '"';
    const char* close = opens ? std::find(at + 1, limit, '"') : limit;
    while (limit - close > 1 && close[1] == '"') close = std::find(close + 2, limit, '"');
    const char* stop = close == limit ? at : by_blanks ? close + 1 : past_blanks(close + 1);
    if (close != limit && (stop == end || ends_cell(*stop))) {
      std::string_view cell(at + 1, close);
      lines += std::count(at, close, '\n');
      if (cell.find('"') != std::string_view::npos) {
        std::string& plain = record.undoubled.emplace_front();
        for (const char* c = at + 1; c < close; c += *c == '"' ? 2 : 1) plain += *c;
        cell = plain;
      }
      record.cells.push_back(trimmed(cell));
    } else {
      if (opens && !record.marked) return false;
      for (stop = at; stop != end && !ends_cell(*stop);) ++stop;
      const bool padded = stop != at && is_blank(stop[-1]);
      record.cells.emplace_back(at, padded ? trimmed({at, stop}).size() : stop - at);
    }
    at = by_blanks ? past_blanks(stop) : stop;
    more = at != end && !is_break(*at);
    if (more && !by_blanks) at = past_blanks(at + 1);
  }
  text = {at, end};
  text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  line += lines;
  return true;
}

}  // namespace cunmf::io
