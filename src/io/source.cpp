#include "io/source.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "io/interrupt.hpp"
#include "io/unpack.hpp"

namespace cunmf::io {
namespace {

constexpr std::size_t least_room = 64;  // a decoder needs room for a whole character
constexpr std::size_t least_pull = std::size_t{1} << 16;
constexpr std::size_t most_pull = std::size_t{1} << 20;

[[noreturn]] void refuse(std::string_view name, std::string_view message) {
  throw InvalidInput(fmt::format("{}: {}", name, message));
}

}  // namespace

Source::Source(std::string name, Pull pull, double stored_bytes, double ratio)
    : name_(std::move(name)), pull_(std::move(pull)), stored_bytes_(stored_bytes), ratio_(ratio) {}

Source Source::open(const std::filesystem::path& path) {
  const std::string name = path.string();
  std::error_code error;
  const auto size = static_cast<double>(std::filesystem::file_size(path, error));
  if (error == std::errc::not_supported) refuse(name, "not a regular file; save it to one first");
  if (error) refuse(name, error.message());

  std::FILE* opened = std::fopen(name.c_str(), "rbe");
  if (opened == nullptr) refuse(name, std::generic_category().message(errno));
  const std::shared_ptr<std::FILE> file(opened, std::fclose);
  const auto pull = [file, name](char* out, std::size_t capacity) {
    const std::size_t count = std::fread(out, 1, capacity, file.get());
    if (std::ferror(file.get()) != 0) refuse(name, std::generic_category().message(errno));
    return count;
  };
  return unpacked({name, pull, size, 1});
}

Source Source::of(std::string name, std::string_view bytes) {
  const auto size = static_cast<double>(bytes.size());
  const auto pull = [bytes](char* out, std::size_t capacity) mutable {
    const std::size_t count = bytes.copy(out, capacity);
    bytes.remove_prefix(count);
    return count;
  };
  return {std::move(name), pull, size, 1};
}

std::string_view Source::peek(std::size_t count) {
  if (end_ - begin_ < count && !exhausted_) {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
    while (end_ < count && !exhausted_) {
      check_interrupt();
      if (buffer_.size() - end_ < least_room)
        buffer_.resize(std::max(least_pull, 2 * buffer_.size()));
      const std::size_t pulled =
          pull_(buffer_.data() + end_, std::min(buffer_.size() - end_, most_pull));
      end_ += pulled;
      exhausted_ = pulled == 0;
    }
  }
  return {buffer_.data() + begin_, std::min(count, end_ - begin_)};
}

std::string_view Source::take(std::size_t count) {
  const std::string_view bytes = peek(count);
  begin_ += bytes.size();
  return bytes;
}

void Source::skip_byte_order_mark() {
  if (peek(3) == "\xEF\xBB\xBF") take(3);
}

void Source::begin_text(const ReadOptions& options) {
  if (!options.encoding.empty()) *this = decoded(std::move(*this), options.encoding);
  skip_byte_order_mark();
  const std::string_view start = peek(512);
  const bool marked = start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF");
  if (marked || start.find('\0') != std::string_view::npos) {
    fail(fmt::format(
        "{}, pass {}",
        marked ? "this is not UTF-8; for what Excel calls Unicode text"
               : "there are NUL bytes, so the format is unknown; if it is text in another encoding",
        options.spell({"encoding", marked ? "\"utf-16\"" : ""})));
  }
}

std::optional<std::string_view> Source::line() {
  std::size_t window = 256;
  while (window < max_line_bytes && peek(window).find('\n') == std::string_view::npos) window *= 4;
  const std::string_view ahead = peek(window);
  if (ahead.empty()) return std::nullopt;
  ++line_number_;
  std::string_view text = ahead.substr(0, ahead.find('\n'));
  const bool too_long = text.size() == window;
  take(std::min(text.size() + 1, ahead.size()));
  while (text.ends_with('\r')) text.remove_suffix(1);
  if (text.find('\r') != std::string_view::npos) {
    fail_at(line_number_, "the line ends are bare carriage returns; save the file with LF or CRLF");
  }
  if (too_long) fail_at(line_number_, "the line is longer than 1 MiB");
  return text;
}

std::string_view Source::lines() {
  const std::string_view ahead = peek(max_line_bytes);
  if (ahead.size() < max_line_bytes) return take(ahead.size());
  const std::size_t last = ahead.rfind('\n');
  if (last == std::string_view::npos) fail("a line is longer than 1 MiB");
  return take(last + 1);
}

std::string_view Source::lines_ahead(std::size_t count) {
  const std::string_view ahead = peek(count);
  if (ahead.size() < count) return ahead;
  const std::size_t feed = ahead.rfind('\n');
  // The last byte may be the first half of CRLF.
  return ahead.substr(0,
                      (feed != std::string_view::npos ? feed : ahead.rfind('\r', count - 2)) + 1);
}

void Source::fail(std::string_view message) const {
  refuse(name_, message);
}

void Source::fail_at(Index line, std::string_view message) const {
  refuse(fmt::format("{}, line {}", name_, line), message);
}

}  // namespace cunmf::io
