#include "io/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include <fmt/core.h>

#include "io/formats.hpp"
#include "io/interrupt.hpp"
#include "io/slice.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    double value = exponent == 0 ? std::ldexp(fraction, -24)  //
                                 : std::ldexp(fraction + 1024, exponent - 25);
    if (exponent == 31) value = fraction == 0 ? HUGE_VAL : std::nan("");
    return (bits & 0x8000) != 0 ? -value : value;
  }
};

template <class Stored>
void decode(std::string_view bytes, std::span<double> values) {
  for (double& value : values) {
    Stored stored;
    std::memcpy(&stored, &bytes.front(), sizeof stored);
    value = static_cast<double>(stored);
    bytes.remove_prefix(sizeof stored);
  }
}

struct Decoder {
  char kind;
  int bytes;
  void (*decode)(std::string_view, std::span<double>);
};

template <class Stored>
constexpr Decoder decoder_of(char kind) {
  return {kind, sizeof(Stored), decode<Stored>};
}

constexpr std::array decoders = {
    decoder_of<std::uint8_t>('b'),  decoder_of<std::uint8_t>('u'),  decoder_of<std::uint16_t>('u'),
    decoder_of<std::uint32_t>('u'), decoder_of<std::uint64_t>('u'), decoder_of<std::int8_t>('i'),
    decoder_of<std::int16_t>('i'),  decoder_of<std::int32_t>('i'),  decoder_of<std::int64_t>('i'),
    decoder_of<Half>('f'),          decoder_of<float>('f'),         decoder_of<double>('f'),
    decoder_of<long double>('f')};

// The text of a key's value: between quotes or brackets, or up to the next comma.
std::optional<std::string_view> lookup(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view rest = trimmed(header.substr(colon + 1));
  const bool enclosed = rest.find_first_of("('\"") == 0;
  const std::size_t end = rest.find_first_of(enclosed ? ")'\"" : ",}", 1);
  if (end == std::string_view::npos) return std::nullopt;
  return enclosed ? rest.substr(1, end - 1) : trimmed(rest.substr(0, end));
}

}  // namespace

NpyArray::NpyArray(Source& source) : source_(source) {
  const auto take = [&](std::size_t count) {
    const std::string_view bytes = source.take(count);
    if (bytes.size() < count) source.fail("the file ends inside its .npy header; it is truncated");
    return bytes;
  };
  if (source.take(magic.size()) != magic) source.fail("not a NumPy .npy file");
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) source.fail(fmt::format("unknown .npy version {}", version));
  std::uint32_t length = 0;
  const std::string_view length_bytes = take(version == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > Source::max_line_bytes) source.fail("the .npy header is longer than 1 MiB");
  parse_header(take(length));
}

void NpyArray::parse_header(std::string_view header) {
  const auto descr = lookup(header, "descr");
  const auto order = lookup(header, "fortran_order");
  const auto shape = lookup(header, "shape");
  if (!descr || !shape || (order != "True" && order != "False")) {
    source_.fail(fmt::format("the .npy header {} is malformed", excerpt(header)));
  }
  parse_type(*descr);
  fortran_order_ = order == "True";

  std::string sizes(*shape);
  std::replace_if(  // Python 2 wrote (3L, 4L)
      sizes.begin(), sizes.end(), [](char c) { return c == ',' || c == 'L'; }, ' ');
  constexpr double most = 1e15;
  double count = 1;
  for (const std::string_view word : words(sizes)) {
    const double size = to_number(word).value_or(-1);
    if (!(size >= 0 && size < most) || size != std::floor(size)) {
      source_.fail(fmt::format("the .npy shape {} is malformed", excerpt(*shape)));
    }
    shape_.push_back(static_cast<Index>(size));
    count = std::min(count * size, most);
  }
  if (count >= most || count * item_bytes_ > source_.max_bytes()) {
    source_.fail(
        fmt::format("the header promises shape ({}), more than a file of {} bytes can hold; it is "
                    "truncated",
                    *shape, source_.stored_bytes()));
  }
  count_ = static_cast<Index>(count);
}

void NpyArray::parse_type(std::string_view descr) {
  if (descr.starts_with('[')) source_.fail("the array has named fields; save a plain 2-D array");
  std::string_view rest = descr;
  swapped_ = rest.starts_with('>');
  if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
  if (rest.starts_with('c')) source_.fail("the array is complex, and NMF needs real values");
  if (rest.starts_with('O')) source_.fail("the array holds Python objects; save it as numbers");
  const double bytes = rest.empty() ? 0 : to_number(rest.substr(1)).value_or(0);
  if (!(bytes >= 1 && bytes <= 1024)) {
    source_.fail(fmt::format("the array's type {} is not a number type", excerpt(descr)));
  }
  kind_ = rest[0];
  item_bytes_ = static_cast<int>(bytes) * (kind_ == 'U' ? 4 : 1);
}

template <class T, class Convert>
std::vector<T> NpyArray::elements(Convert convert) {
  const auto* decoder = std::find_if(decoders.begin(), decoders.end(), [&](const Decoder& known) {
    return known.kind == kind_ && known.bytes == item_bytes_;
  });
  if (decoder == decoders.end()) source_.fail("the array's type is not a number type");

  // A packed file may be shorter than its header says, so only a likely size is set aside.
  constexpr double likely_ratio = 16;
  constexpr Index batch = 4096;
  std::vector<T> all;
  const Index kept = window_ ? count_ / window_->period * (window_->end - window_->begin) : count_;
  all.reserve(std::min(kept, static_cast<Index>(source_.stored_bytes() * likely_ratio)));
  std::vector<double> decoded;
  std::string reversed;
  for (Index first = 0; first < count_; first += batch) {
    decoded.resize(std::min(batch, count_ - first));
    std::string_view bytes = source_.take(decoded.size() * item_bytes_);
    if (bytes.size() < decoded.size() * item_bytes_) {
      source_.fail(fmt::format("the file ends after {} of {} values; it is truncated",
                               first + std::ssize(bytes) / item_bytes_, count_));
    }
    if (swapped_) {
      reversed = bytes;
      for (auto item = reversed.begin(); item != reversed.end(); item += item_bytes_) {
        std::reverse(item, item + item_bytes_);
      }
      bytes = reversed;
    }
    decoder->decode(bytes, decoded);
    if (window_) {
      Index phase = first % window_->period;
      for (Index i = 0; i < std::ssize(decoded); ++i) {
        const T value = convert(decoded[i], first + i);
        if (phase >= window_->begin && phase < window_->end) all.push_back(value);
        if (++phase == window_->period) phase = 0;
      }
      continue;
    }
    all.resize(first + decoded.size());
    for (Index i = 0; i < std::ssize(decoded); ++i) all[first + i] = convert(decoded[i], first + i);
  }
  // Reading to the end also makes a packed file check its sum.
  if (!source_.peek(1).empty()) {
    source_.fail(fmt::format("more data follows the array's {} values", count_));
  }
  return all;
}

template <class T>
std::vector<T> NpyArray::values(ValueCheck& check) {
  return elements<T>([&](double value, Index at) { return check.narrow<T>(value, {at}); });
}

template <class Integer>
std::vector<Integer> NpyArray::integers(Index least, Index most) {
  if (kind_ != 'i' && kind_ != 'u') source_.fail("the array must hold integers");
  return elements<Integer>([&](double value, Index at) {
    if (value < static_cast<double>(least) || value > static_cast<double>(most)) {
      source_.fail(fmt::format("element {} (counting from 1) is {}, outside {} to {}", at + 1,
                               value, least, most));
    }
    return static_cast<Integer>(value);
  });
}

std::string NpyArray::text() {
  if ((kind_ != 'S' && kind_ != 'U') || count_ != 1) source_.fail("the array must be one string");
  std::string letters(source_.take(item_bytes_));
  std::erase(letters, '\0');
  return letters;
}

std::string npy_header(Index rows, Index cols, std::size_t item_bytes) {
  return npy_header(fmt::format("<f{}", item_bytes), fmt::format("{}, {}", rows, cols));
}

std::string npy_header(std::string_view type, std::string_view shape) {
  constexpr std::size_t length = 128 - 10;  // so that the elements start at a multiple of 64
  const std::string dictionary =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", type, shape);
  return fmt::format("{}\1{}{}{}{:{}}\n", magic, '\0', static_cast<char>(length), '\0', dictionary,
                     length - 1);
}

template <class T>
Dataset<T> read_npy(Source& source, const ReadOptions& options) {
  NpyArray array(source);
  if (array.shape().size() != 2) {
    source.fail(fmt::format("the array is {}-D, and NMF needs a matrix; reshape it to 2-D",
                            array.shape().size()));
  }
  const Index rows = array.shape()[0];
  const Index cols = array.shape()[1];
  if (const auto problem = size_problem(rows, cols, static_cast<double>(rows) * cols)) {
    source.fail(*problem);
  }
  std::optional<Slice> own;
  if (options.share.processes > 1) {
    own = even_slice(options.share, rows, cols);
    const Index stride = own->by_columns == array.fortran_order() ? rows * cols / own->whole : 1;
    array.keep(own->begin * stride, own->end * stride, own->whole * stride);
  }
  DenseMatrix<T> matrix;
  matrix.rows = own ? own->rows(rows) : rows;
  matrix.cols = own ? own->cols(cols) : cols;
  ValueCheck check(options);
  matrix.values = array.values<T>(check);
  check.finish(source.name(), [&](Place at) {
    return array.fortran_order() ? describe_cell(at.major % rows, at.major / rows)
                                 : describe_cell(at.major / cols, at.major % cols);
  });
  if (!array.fortran_order()) return {.matrix = std::move(matrix), .slice = own};

  constexpr Index strip = 32;  // columns, whose current cache lines stay in cache
  DenseMatrix<T> by_rows = zeros<T>(matrix.rows, matrix.cols);
  for (Index first = 0; first < matrix.cols; first += strip) {
    for (Index row = 0; row < matrix.rows; ++row) {
      if (row % 4096 == 0) check_interrupt();
      for (Index col = first; col < std::min(matrix.cols, first + strip); ++col) {
        by_rows(row, col) = matrix.values[col * matrix.rows + row];
      }
    }
  }
  return {.matrix = std::move(by_rows), .slice = own};
}

template std::vector<float> NpyArray::values(ValueCheck&);
template std::vector<double> NpyArray::values(ValueCheck&);
template std::vector<std::int32_t> NpyArray::integers(Index, Index);
template std::vector<Index> NpyArray::integers(Index, Index);
template Dataset<float> read_npy(Source&, const ReadOptions&);
template Dataset<double> read_npy(Source&, const ReadOptions&);

}  // namespace cunmf::io
