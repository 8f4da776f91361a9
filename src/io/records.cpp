#include "io/records.hpp"

#include <algorithm>
#include <utility>

#include <csv.h>

#include "io/text.hpp"

namespace cunmf::io {

Index Record::filled() const {
  return cells.rend() -
         std::find_if(cells.rbegin(), cells.rend(), [](const auto& cell) { return !cell.empty(); });
}

std::string label_cell(std::string_view label) {
  std::string text(label.find_first_of("=+-@\t\r") == 0 ? "'" : "");
  text += label;
  std::string cell(2 * text.size() + 2, '\0');
  cell.resize(csv_write(cell.data(), cell.size(), text.data(), text.size()));
  return cell;
}

Records::Records(Source& source, char separator)
    : source_(source),
      separator_(separator),
      parser_(new csv_parser{},
              [](csv_parser* parser) {
                csv_free(parser);
                delete parser;
              }),
      line_(source.line_number() + 1) {
  // Without CSV_STRICT a stray quote could join two rows without a word.
  csv_init(parser_.get(), CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(parser_.get(), static_cast<unsigned char>(separator));
  csv_set_blk_size(parser_.get(), 4096);
  current_.line = line_;
}

void Records::add_cell(std::string_view cell) {
  line_ += std::count(cell.begin(), cell.end(), '\n');
  after_carriage_return_ = false;
  if (separator_ != ' ' || !cell.empty()) current_.cells.emplace_back(trimmed(cell));
}

void Records::end_line(int terminator) {
  if (terminator != '\n' || !after_carriage_return_) ++line_;
  after_carriage_return_ = terminator == '\r';
  if (!current_.cells.empty()) ready_.push_back(std::exchange(current_, {}));
  current_.line = line_;
}

void Records::parse_more() {
  const auto on_cell = [](void* text, std::size_t size, void* self) {
    static_cast<Records*>(self)->add_cell({static_cast<const char*>(text), size});
  };
  const auto on_line = [](int terminator, void* self) {
    static_cast<Records*>(self)->end_line(terminator);
  };
  const std::string_view bytes = source_.take(std::size_t{1} << 16);
  finished_ = bytes.empty();
  if (finished_) {
    if (csv_fini(parser_.get(), on_cell, on_line, this) != 0) problem_ = "a quote is never closed";
  } else if (csv_parse(parser_.get(), bytes.data(), bytes.size(), on_cell, on_line, this) !=
             bytes.size()) {
    problem_ = "a quote is out of place; put the whole cell in quotes, and double those inside it";
  } else if (csv_get_buffer_size(parser_.get()) > Source::max_line_bytes) {
    problem_ = "the cell is longer than 1 MiB; is a quote never closed?";
  }
}

std::optional<Record> Records::next() {
  while (ready_.empty()) {
    if (!problem_.empty()) {
      source_.fail_at(line_,
                      "in column " + std::to_string(current_.cells.size() + 1) + ", " + problem_);
    }
    if (finished_) return std::nullopt;
    parse_more();
  }
  Record record = std::move(ready_.front());
  ready_.pop_front();
  return record;
}

}  // namespace cunmf::io
