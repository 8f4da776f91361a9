// The libFuzzer targets; CUNMF_FUZZ_TARGET names the one to build. A parser may refuse its input
// with InvalidInput. Anything that it accepts must be a well-formed matrix.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <string_view>

#include <unistd.h>

#include "io/foreign.hpp"
#include "io/formats.hpp"
#include "io/unpack.hpp"
#ifdef CUNMF_HAVE_HDF5
#include "../io/hdf5_writer.hpp"
#endif

namespace {

using namespace cunmf;
using namespace cunmf::io;

void require(bool holds) {
  if (!holds) std::abort();
}

void check(const Dataset<float>& data, const ReadOptions& options) {
  const MatrixView<float> view = data.view();
  require(view.rows > 0 && view.cols > 0);
  require(data.row_labels.empty() || std::ssize(data.row_labels) == view.rows);
  require(data.column_labels.empty() || std::ssize(data.column_labels) == view.cols);
  const auto& values =
      std::visit([](const auto& matrix) -> const auto& { return matrix.values; }, data.matrix);
  for (const float value : values) {
    require(value >= 0 || (options.allow_missing && std::isnan(value)));
  }
  const auto* sparse = std::get_if<SparseMatrix<float>>(&data.matrix);
  if (sparse == nullptr) return require(std::ssize(values) == view.rows * view.cols);
  require(std::ssize(sparse->offsets) == view.rows + 1 && sparse->offsets.back() == view.stored);
  for (Index row = 0; row < view.rows; ++row) {
    Index previous = -1;
    for (Index at = sparse->offsets[row]; at < sparse->offsets[row + 1]; ++at) {
      require(sparse->indices[at] > previous && sparse->indices[at] < view.cols);
      previous = sparse->indices[at];
    }
  }
}

// The input's length chooses the options, so that a seed is a plain file.
bool flag(std::string_view bytes, int bit) {
  return (bytes.size() >> bit & 1) != 0;
}

[[maybe_unused]] void matrix_market(std::string_view bytes, const ReadOptions& options) {
  Source source = Source::of("input", bytes);
  check(bytes.starts_with('%') ? read_matrix_market<float>(source, options, flag(bytes, 1))
                               : read_docword<float>(source, options),
        options);
}

// An .npz is "@@name\n" before each array, since a zip's checksums would stop every mutation.
[[maybe_unused]] void numpy(std::string_view bytes, const ReadOptions& options) {
  if (!bytes.starts_with("@@")) {
    Source source = Source::of("input", bytes);
    return check(read_npy<float>(source, options), options);
  }
  std::map<std::string, std::string_view> arrays;
  Archive archive{"input"};
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(2, bytes.find("@@", 2) - 2);
    const std::size_t name_end = std::min(part.find('\n'), part.size());
    archive.members.emplace_back(part.substr(0, name_end));
    arrays[archive.members.back()] = part.substr(std::min(name_end + 1, part.size()));
    bytes.remove_prefix(part.size() + 2);
  }
  archive.open = [&](const std::string& name) { return Source::of(name, arrays.at(name)); };
  check(read_npz<float>(archive, options), options);
}

[[maybe_unused]] void table(std::string_view bytes, ReadOptions options) {
  if (flag(bytes, 1) && flag(bytes, 2)) options.header = flag(bytes, 3);
  if (flag(bytes, 1) && flag(bytes, 4)) options.row_names = flag(bytes, 5);
  if (flag(bytes, 2) && flag(bytes, 4)) options.keep = {"column 1", "Total"};
  if (flag(bytes, 3) && flag(bytes, 4) && flag(bytes, 5))
    options.drop = {flag(bytes, 1) ? "x" : "line 2"};
  options.long_form = flag(bytes, 2) && flag(bytes, 3) && !flag(bytes, 4);
  if (bytes.starts_with("\xFF")) options.encoding = "utf-16";
  Source source = unpacked(Source::of("input", bytes));
  refuse_foreign(source);
  check(read_table<float>(source, options), options);
}

[[maybe_unused]] void labels(std::string_view bytes, ReadOptions options) {
  if (flag(bytes, 1)) options.encoding = flag(bytes, 2) ? "cp1252" : "utf-16";
  const Index count = std::count(bytes.begin(), bytes.end(), '\n');
  Source source = Source::of("input", bytes);
  std::vector<std::string> notes;
  const Labels lines = read_label_lines(source, count, "rows", options);
  require(std::ssize(Features::of_lines(lines).names(notes)) == count);
}

#ifdef CUNMF_HAVE_HDF5
// The input describes a well-formed file, so this tries our checks of its structure and values, and
// not the library's decoder.
[[maybe_unused]] void hdf5_file(std::string_view bytes, ReadOptions options) {
  static const auto path =
      std::filesystem::temp_directory_path() / ("cunmf-fuzz-" + std::to_string(getpid()));
  io::hdf5::write_described(path, bytes);
  if (flag(bytes, 1)) options.layer = flag(bytes, 2) ? "raw" : "counts";
  check(read_hdf5<float>(path, options), options);
  options.share = {flag(bytes, 3) ? 1 : 0, 2, flag(bytes, 4)};
  read_hdf5<float>(path, options);
}
#endif

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    CUNMF_FUZZ_TARGET(bytes, {.allow_missing = flag(bytes, 0), .threads = 1});
  } catch (const InvalidInput&) {
    return 0;
  }
  return 0;
}
