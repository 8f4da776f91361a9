// A buffered stream of bytes that knows its name, for messages, and how long it can be.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <cunmf/read.hpp>

namespace cunmf::io {

class Source {
 public:
  /// Writes up to the given number of bytes and returns how many; 0 means the end.
  using Pull = std::function<std::size_t(char*, std::size_t)>;

  static constexpr std::size_t max_line_bytes = std::size_t{1} << 20;
  /// Of a table.
  static constexpr std::size_t few_rows_bytes = std::size_t{1} << 18;
  static constexpr std::size_t max_row_bytes = std::size_t{1} << 28;
  /// The most that deflate can expand.
  static constexpr double deflate_ratio = 1032;

  /// `stored_bytes` is the size on disk, which unpacks to at most `ratio` times as much.
  Source(std::string name, Pull pull, double stored_bytes, double ratio);

  /// A plain, gzip or bzip2 file.
  static Source open(const std::filesystem::path& path);
  /// The bytes must outlive the source.
  static Source of(std::string name, std::string_view bytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] double stored_bytes() const { return stored_bytes_; }
  [[nodiscard]] bool is_packed() const { return ratio_ > 1; }
  [[nodiscard]] double max_bytes() const { return stored_bytes_ * ratio_; }

  // Each view below is valid until the next call.

  /// The next `count` bytes, or fewer at the end.
  std::string_view peek(std::size_t count);
  /// The same, and moves past them.
  std::string_view take(std::size_t count);
  void skip_byte_order_mark();
  /// From here on, gives UTF-8 from the options' encoding. Refuses what is plainly not UTF-8.
  void begin_text(const ReadOptions& options = {});
  /// The whole lines among the next `count` bytes, without moving past them.
  std::string_view lines_ahead(std::size_t count);
  /// The next line without its line end, or nothing at the end.
  std::optional<std::string_view> line();
  /// Up to max_line_bytes of whole lines, which line_number() does not count. Empty at the end.
  std::string_view lines();
  /// Of the last line that line() gave, from 1.
  [[nodiscard]] Index line_number() const { return line_number_; }

  /// These throw InvalidInput.
  [[noreturn]] void fail(std::string_view message) const;
  [[noreturn]] void fail_at(Index line, std::string_view message) const;

 private:
  std::string name_;
  Pull pull_;
  double stored_bytes_;
  double ratio_;
  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool exhausted_ = false;
  Index line_number_ = 0;
};

}  // namespace cunmf::io
