#include "io/labels.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/core.h>

#include "io/text.hpp"

namespace cunmf::io {

std::string checked_label(std::string_view text, const Source& source, Index line,
                          const ReadOptions& options) {
  if (!is_utf8(text)) {
    source.fail_at(line, fmt::format("{} is not UTF-8; name the file's encoding, as in {}",
                                     excerpt(text), options.spell({"encoding", "\"cp1252\""})));
  }
  return std::string(text);
}

Labels read_label_lines(Source& source, Index count, const char* axis, const ReadOptions& options) {
  source.begin_text(options);
  // A blank line is an empty label only between others, and where the count says so.
  Labels lines;
  Index filled = 0;
  while (const auto line = source.line()) {
    const std::string_view label = trimmed(*line);
    filled += label.empty() ? 0 : 1;
    if (filled <= count)
      lines.push_back(checked_label(label, source, source.line_number(), options));
  }
  if (filled == count) std::erase(lines, "");
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  if (filled > count || std::ssize(lines) != count) {
    source.fail(fmt::format("there are {} labels for {} {}; give one a line, with no header",
                            filled, count, axis));
  }
  return lines;
}

Labels read_labels(const std::filesystem::path& path, Index count, const char* axis,
                   const ReadOptions& options) {
  Source source = Source::open(path);
  return read_label_lines(source, count, axis, options);
}

Features Features::of_lines(const Labels& lines) {
  Features features;
  for (std::string_view line : lines) {
    std::array<std::string_view, 3> cells;
    for (std::string_view& cell : cells) {
      cell = line.substr(0, line.find('\t'));
      line.remove_prefix(std::min(cell.size() + 1, line.size()));
    }
    const auto [id, symbol, type] = cells;
    const bool is_peak = to_number(symbol) && to_number(type);
    features.ids.emplace_back(is_peak ? fmt::format("{}:{}-{}", id, symbol, type) : id);
    features.symbols.emplace_back(to_number(symbol) ? "" : symbol);
    features.types.emplace_back(is_peak ? "Peaks" : to_number(type) ? "" : type);
  }
  return features;
}

// Symbols are what people read, but only identifiers are unique.
Labels Features::names(std::vector<std::string>& notes) const {
  std::map<std::string_view, Index> counts;
  for (const std::string& symbol : symbols) ++counts[symbol];
  Labels labels = ids;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (symbols[i].empty()) continue;
    labels[i] = counts[symbols[i]] == 1 ? symbols[i] : fmt::format("{} ({})", symbols[i], ids[i]);
  }
  counts.clear();
  for (const std::string& type : types) ++counts[type];
  if (counts.size() < 2) return labels;
  std::string& note = notes.emplace_back("features of every type were kept:");
  for (const auto& [type, count] : counts) note += fmt::format(" {} {},", count, printable(type));
  note.pop_back();
  return labels;
}

}  // namespace cunmf::io
