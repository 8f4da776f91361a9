#include "io/unpack.hpp"

#include <cerrno>
#include <cstdint>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>

#include <bzlib.h>
#include <fmt/core.h>
#include <iconv.h>
#include <zlib.h>

#include <cunmf/error.hpp>

#include "core/excerpt.hpp"

namespace cunmf::io {
namespace {

constexpr std::size_t input_bytes = std::size_t{1} << 14;

enum class Step { more, end, damaged };

struct Gzip {
  static constexpr std::string_view name = "gzip";
  static constexpr std::string_view magic = "\x1F\x8B";
  static constexpr double ratio = Source::deflate_ratio;
  z_stream stream{};

  bool begin() { return inflateInit2(&stream, 16 + MAX_WBITS) == Z_OK; }  // 16: a gzip header
  void end() { inflateEnd(&stream); }
  Step step() {
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_STREAM_END) return Step::end;
    return status == Z_OK || status == Z_BUF_ERROR ? Step::more : Step::damaged;
  }
};

struct Bzip2 {
  static constexpr std::string_view name = "bzip2";
  static constexpr std::string_view magic = "BZh";
  static constexpr double ratio = std::numeric_limits<double>::infinity();
  bz_stream stream{};

  bool begin() { return BZ2_bzDecompressInit(&stream, 0, 0) == BZ_OK; }
  void end() { BZ2_bzDecompressEnd(&stream); }
  Step step() {
    const int status = BZ2_bzDecompress(&stream);
    return status == BZ_STREAM_END ? Step::end : status == BZ_OK ? Step::more : Step::damaged;
  }
};

// Parallel compressors write many streams end to end, so one stream's end is not the file's.
template <class Codec>
class Streams {
 public:
  explicit Streams(Source packed) : packed_(std::move(packed)) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;
  ~Streams() { codec_.end(); }

  std::size_t pull(char* out, std::size_t capacity) {
    auto& stream = codec_.stream;
    stream.next_out = reinterpret_cast<decltype(stream.next_out)>(out);
    stream.avail_out = static_cast<unsigned>(capacity);
    while (stream.avail_out == capacity) {
      const std::string_view input = packed_.peek(input_bytes);
      if (stream.state == nullptr) {
        if (input.empty()) break;
        if (!input.starts_with(Codec::magic)) {
          packed_.fail(fmt::format(
              "there is data after the {} stream, which ends at byte {}; pack the whole file again",
              Codec::name, used_));
        }
        if (!codec_.begin()) throw std::bad_alloc();
      }
      stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<char*>(input.data()));
      stream.avail_in = static_cast<unsigned>(input.size());
      const Step step = codec_.step();
      used_ += packed_.take(input.size() - stream.avail_in).size();
      if (step == Step::end) {
        codec_.end();
      } else if (step == Step::damaged || (input.empty() && stream.avail_out == capacity)) {
        packed_.fail(fmt::format("the {} data is {} at byte {}; fetch the file again", Codec::name,
                                 step == Step::damaged ? "damaged" : "truncated", used_));
      }
    }
    return capacity - stream.avail_out;
  }

 private:
  Source packed_;
  Codec codec_;
  std::size_t used_ = 0;
};

template <class Codec>
Source unpack(Source packed) {
  const std::string name = packed.name();
  const double size = packed.stored_bytes();
  const auto streams = std::make_shared<Streams<Codec>>(std::move(packed));
  return {name, [streams](char* out, std::size_t count) { return streams->pull(out, count); }, size,
          Codec::ratio};
}

}  // namespace

Source unpacked(Source source) {
  if (source.peek(2) == Gzip::magic) source = unpack<Gzip>(std::move(source));
  const std::string_view start = source.peek(10);
  if (!start.starts_with("BZh") || !start.ends_with("1AY&SY")) return source;
  return unpack<Bzip2>(std::move(source));
}

Source decoded(Source source, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    throw InvalidOption(
        fmt::format("the encoding {} is unknown; `iconv -l` lists them", excerpt(encoding)));
  }
  const std::shared_ptr<std::remove_pointer_t<iconv_t>> decoder(opened, iconv_close);
  const auto encoded = std::make_shared<Source>(std::move(source));
  const auto pull = [=, used = std::size_t{0}](char* out, std::size_t capacity) mutable {
    const std::string_view input = encoded->peek(input_bytes);
    if (input.empty()) return std::size_t{0};
    char* in = const_cast<char*>(input.data());
    std::size_t left = input.size();
    std::size_t room = capacity;
    iconv(decoder.get(), &in, &left, &out, &room);
    used += encoded->take(input.size() - left).size();
    // It stops before a bad or cut character, which the next call then starts with.
    if (room == capacity && left > 0) {
      encoded->fail(
          fmt::format("byte {} is not valid in the encoding {}", used + 1, excerpt(encoding)));
    }
    return capacity - room;
  };
  return {encoded->name(), pull, encoded->stored_bytes(), std::numeric_limits<double>::infinity()};
}

}  // namespace cunmf::io
