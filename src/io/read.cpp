// Choosing a reader by a file's content, and the formats that span several files.
#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/core.h>

#include <cunmf/read.hpp>

#include "io/formats.hpp"
#include "io/interrupt.hpp"
#include "io/slice.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

namespace fs = std::filesystem;

// In lower case, and without the suffix of its compression.
std::string plain_name(const fs::path& path) {
  const fs::path name = lowercase(path.filename().string());
  return (name.extension() == ".gz" || name.extension() == ".bz2" ? name.stem() : name).string();
}

// The one file whose name ends so. Archives such as GEO put the sample's name in front.
fs::path find_10x_file(const fs::path& folder, std::initializer_list<std::string_view> endings) {
  std::map<std::string, fs::path> found;
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder, error)) {
    const std::string name = plain_name(path);
    const auto matches = [&](std::string_view ending) { return name.ends_with(ending); };
    if (name.starts_with('.') || std::none_of(endings.begin(), endings.end(), matches)) continue;
    // Of a file and its packed copy, always the first.
    if (fs::path& kept = found[name]; kept.empty() || path < kept) kept = path;
  }
  if (found.size() == 1) return found.begin()->second;
  if (error) throw InvalidInput(fmt::format("{}: {}", folder.string(), error.message()));
  throw InvalidInput(fmt::format(
      "{}: found {} files like {}; a 10x folder holds one each of matrix.mtx, barcodes.tsv, and "
      "features.tsv or genes.tsv, gzipped or not",
      folder.string(), found.size(), *endings.begin()));
}

template <class T>
Dataset<T> read_10x(const fs::path& folder, const ReadOptions& options) {
  Source matrix = Source::open(find_10x_file(folder, {"matrix.mtx"}));
  const fs::path barcodes = find_10x_file(folder, {"barcodes.tsv"});
  const fs::path features = find_10x_file(folder, {"features.tsv", "genes.tsv"});
  Dataset<T> cells = read_matrix_market<T>(matrix, options, /*transpose=*/true);
  cells.row_labels = read_labels(barcodes, cells.all_rows(), "cells");
  cells.column_labels =
      Features::of_lines(read_labels(features, cells.all_cols(), "features")).names(cells.notes);
  return cells;
}

// docword.NAME.txt goes with vocab.NAME.txt.
std::optional<fs::path> find_vocabulary(const fs::path& docword) {
  constexpr std::string_view prefix = "docword";
  const std::string name = plain_name(docword);
  if (!name.starts_with(prefix)) return std::nullopt;
  const std::string rest =
      docword.filename().string().substr(prefix.size(), name.size() - prefix.size());
  for (const char* packing : {"", ".gz", ".bz2"}) {
    fs::path path = docword.parent_path() / ("vocab" + rest + packing);
    if (std::error_code error; fs::exists(path, error)) return path;
  }
  return std::nullopt;
}

// Three lines of one number, then one of three.
bool starts_like_docword(std::string_view text) {
  for (const std::size_t expected : {1, 1, 1, 3}) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const auto fields = words(line);
    if (fields.size() != expected || !to_number(fields[0])) return false;
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return true;
}

void refuse_known_binaries(const Source& source, std::string_view start) {
  constexpr std::array<std::pair<std::string_view, const char*>, 4> known = {{
      {"\xD0\xCF\x11\xE0", "this is an Excel workbook; save it as CSV"},
      {"PAR1\x15", "this is Parquet; load it in Python, or save it as CSV"},
      {"\xFD\x37zXZ", "this is packed with xz; unpack it first"},
      {"\x28\xB5\x2F\xFD", "this is packed with zstd; unpack it first"},
  }};
  for (const auto& [magic, advice] : known) {
    if (start.starts_with(magic)) source.fail(advice);
  }
  if (start.find('\0') != std::string_view::npos) {
    source.fail("there are NUL bytes, so this is neither UTF-8 text nor a .npy or .npz file");
  }
}

void refuse_layer(const fs::path& path, const ReadOptions& options) {
  if (options.layer.empty()) return;
  throw InvalidOption(
      fmt::format("{} is for HDF5 files, and {} is none", options.spell({"layer"}), path.string()));
}

template <class T>
Dataset<T> read_by_content(const fs::path& path, const ReadOptions& options) {
  if (std::error_code error; fs::is_directory(path, error)) {
    refuse_layer(path, options);
    return read_10x<T>(path, options);
  }
  Source source = Source::open(path);
  if (source.peek(4) == "\x89HDF") {
    if (source.is_packed()) source.fail("HDF5 cannot be read while it is packed; unpack it first");
#ifdef CUNMF_HAVE_HDF5
    return read_hdf5<T>(path, options);
#else
    source.fail(
        "this is HDF5, and cunmf was built without it; install libhdf5-dev and build again");
#endif
  }
  refuse_layer(path, options);
  const std::string name = plain_name(path);
  if (source.peek(1).empty()) source.fail("the file is empty");
  if (source.peek(4) == "PK\3\4") return read_npz<T>(Archive::of_zip(path), options);
  if (source.peek(6) == "\x93NUMPY" || name.ends_with(".npy")) return read_npy<T>(source, options);
  if (name.ends_with(".npz")) source.fail("not a NumPy .npz file");

  source.begin_text();
  const std::string_view start = source.peek(512);
  refuse_known_binaries(source, start);
  if (name.ends_with(".mtx") || lowercase(start).find("%matrixmarket") != std::string::npos) {
    return read_matrix_market<T>(source, options);
  }
  const bool named_table = name.ends_with(".csv") || name.ends_with(".tsv");
  if (named_table || !(name.starts_with("docword") || starts_like_docword(start))) {
    return read_table<T>(source, options);
  }
  Dataset<T> corpus = read_docword<T>(source, options);
  if (const auto vocabulary = find_vocabulary(path)) {
    corpus.column_labels = read_labels(*vocabulary, corpus.all_cols(), "words");
  }
  return corpus;
}

}  // namespace

}  // namespace cunmf::io

template <class T>
cunmf::Dataset<T> cunmf::read(const std::filesystem::path& path, const ReadOptions& options) {
  const io::Interruptible scope(options.check_interrupt);
  Dataset<T> data = io::read_by_content<T>(path, options);
  if (options.share.processes > 1 && !data.slice) io::cut(data, options.share);
  if (!options.row_labels.empty()) {
    data.row_labels = io::read_labels(options.row_labels, data.all_rows(), "rows");
  }
  if (!options.column_labels.empty()) {
    data.column_labels = io::read_labels(options.column_labels, data.all_cols(), "columns");
  }
  return data;
}

template cunmf::Dataset<float> cunmf::read(const std::filesystem::path&, const ReadOptions&);
template cunmf::Dataset<double> cunmf::read(const std::filesystem::path&, const ReadOptions&);
