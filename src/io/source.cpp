#include "io/source.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>
#include <utility>

#include <fmt/core.h>
#include <zlib.h>
#ifdef CUNMF_HAVE_BZIP2
#include <bzlib.h>
#endif

#include <cunmf/error.hpp>

#include "io/interrupt.hpp"

namespace cunmf::io {
namespace {

constexpr std::size_t least_pull = std::size_t{1} << 16;
constexpr std::size_t most_pull = std::size_t{1} << 20;

[[noreturn]] void refuse(std::string_view name, std::string_view message) {
  throw InvalidInput(fmt::format("{}: {}", name, message));
}

#ifdef CUNMF_HAVE_BZIP2
// Parallel compressors write many streams end to end, so one stream's end is not the file's.
class Bzip2Streams {
 public:
  explicit Bzip2Streams(Source packed) : packed_(std::move(packed)) {}
  Bzip2Streams(const Bzip2Streams&) = delete;
  Bzip2Streams& operator=(const Bzip2Streams&) = delete;
  ~Bzip2Streams() { BZ2_bzDecompressEnd(&stream_); }

  std::size_t pull(char* out, std::size_t capacity) {
    stream_.next_out = out;
    stream_.avail_out = static_cast<unsigned>(capacity);
    while (stream_.avail_out == capacity) {
      const std::string_view input = packed_.peek(least_pull);
      if (stream_.state == nullptr) {
        if (input.empty()) break;
        if (BZ2_bzDecompressInit(&stream_, 0, 0) != BZ_OK) throw std::bad_alloc();
      }
      stream_.next_in = const_cast<char*>(input.data());
      stream_.avail_in = static_cast<unsigned>(input.size());
      const int status = BZ2_bzDecompress(&stream_);
      packed_.take(input.size() - stream_.avail_in);
      if (status == BZ_STREAM_END) {
        BZ2_bzDecompressEnd(&stream_);
      } else if (status != BZ_OK || (input.empty() && stream_.avail_out == capacity)) {
        packed_.fail("the bzip2 data is truncated or damaged; fetch the file again");
      }
    }
    return capacity - stream_.avail_out;
  }

 private:
  Source packed_;
  bz_stream stream_{};
};
#endif

Source unpack_bzip2(Source packed) {
#ifdef CUNMF_HAVE_BZIP2
  const std::string name = packed.name();
  const double size = packed.stored_bytes();
  const auto streams = std::make_shared<Bzip2Streams>(std::move(packed));
  return {name, [streams](char* out, std::size_t count) { return streams->pull(out, count); }, size,
          std::numeric_limits<double>::infinity()};
#else
  packed.fail("this build cannot read bzip2; unpack the file first");
#endif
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

  // zlib passes a file that is not gzip through as it is.
  gzFile opened = gzopen(name.c_str(), "rbe");
  if (opened == nullptr) refuse(name, std::generic_category().message(errno));
  const std::shared_ptr<gzFile_s> file(opened, gzclose);
  gzbuffer(opened, least_pull * 2);
  const auto pull = [file, name](char* out, std::size_t capacity) {
    const int count = gzread(file.get(), out, static_cast<unsigned>(capacity));
    int status = Z_OK;
    gzerror(file.get(), &status);
    if (status == Z_ERRNO) refuse(name, std::generic_category().message(errno));
    if (status != Z_OK) {
      refuse(name,
             fmt::format("the gzip data is {} at byte {}; fetch the file again",
                         status == Z_BUF_ERROR ? "truncated" : "damaged", gzoffset(file.get())));
    }
    return static_cast<std::size_t>(count);
  };
  Source source(name, pull, size, gzdirect(opened) != 0 ? 1 : deflate_ratio);
  const std::string_view magic = source.peek(10);
  if (magic.starts_with("BZh") && magic.ends_with("1AY&SY")) return unpack_bzip2(std::move(source));
  return source;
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
      if (end_ == buffer_.size()) buffer_.resize(std::max(least_pull, 2 * end_));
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

void Source::begin_text() {
  if (peek(3) == "\xEF\xBB\xBF") take(3);
  if (peek(2) == "\xFF\xFE" || peek(2) == "\xFE\xFF") {
    fail("the encoding is UTF-16 or UTF-32; save the file as UTF-8");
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

void Source::fail(std::string_view message) const {
  refuse(name_, message);
}

void Source::fail_at(Index line, std::string_view message) const {
  refuse(fmt::format("{}, line {}", name_, line), message);
}

}  // namespace cunmf::io
