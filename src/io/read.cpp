// Choosing a reader by a file's content, and the formats that span several files.
#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

#include <cunmf/read.hpp>

#include "io/foreign.hpp"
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

using Endings = std::initializer_list<std::string_view>;
constexpr std::string_view matrix_ending = "matrix.mtx";
const Endings barcode_endings = {"barcodes.tsv"};
const Endings feature_endings = {"features.tsv", "genes.tsv", "peaks.bed"};

// The files whose names end so. Archives such as GEO put the sample's name in front.
std::vector<fs::path> find_10x_files(const fs::path& folder, Endings endings,
                                     const std::optional<std::string>& sample = {}) {
  std::map<std::string, fs::path> found;
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder.empty() ? "." : folder, error)) {
    const std::string name = plain_name(path);
    const auto fits = [&](std::string_view ending) {
      return sample ? name == *sample + std::string(ending) : name.ends_with(ending);
    };
    if (name.starts_with('.') || std::none_of(endings.begin(), endings.end(), fits)) continue;
    // Of a file and its packed copy, always the first.
    if (fs::path& kept = found[name]; kept.empty() || path < kept) kept = path;
  }
  if (error && !sample) throw InvalidInput(fmt::format("{}: {}", folder.string(), error.message()));
  std::vector<fs::path> paths;
  paths.reserve(found.size());
  for (const auto& [name, path] : found) paths.push_back(path);
  return paths;
}

struct TenX {
  fs::path matrix;
  fs::path barcodes;
  fs::path features;
};

// A 10x folder, or a matrix that has its sample's barcodes and features beside it.
std::optional<TenX> find_10x(const fs::path& path) {
  if (std::error_code error; fs::is_directory(path, error)) {
    const auto only = [&](Endings endings) {
      const auto found = find_10x_files(path, endings);
      if (found.size() == 1) return found[0];
      throw InvalidInput(
          fmt::format("{}: found {} files like {}; a 10x folder holds one each of matrix.mtx, "
                      "barcodes.tsv, and features.tsv or genes.tsv, gzipped or not{}",
                      path.string(), found.size(), *endings.begin(),
                      found.empty() ? "" : "; for one of several samples, give its matrix file"));
    };
    return TenX{only({matrix_ending}), only(barcode_endings), only(feature_endings)};
  }
  const std::string name = plain_name(path);
  if (!name.ends_with(matrix_ending)) return std::nullopt;
  const std::string sample = name.substr(0, name.size() - matrix_ending.size());
  const auto barcodes = find_10x_files(path.parent_path(), barcode_endings, sample);
  const auto features = find_10x_files(path.parent_path(), feature_endings, sample);
  if (barcodes.empty() || features.empty()) return std::nullopt;
  return TenX{path, barcodes[0], features[0]};
}

template <class T>
Dataset<T> read_10x(const TenX& files, const ReadOptions& options) {
  Source matrix = Source::open(files.matrix);
  Dataset<T> cells = read_matrix_market<T>(matrix, options, /*transpose=*/true);
  cells.row_labels = read_labels(files.barcodes, cells.all_rows(), "cells", options);
  const Labels features = read_labels(files.features, cells.all_cols(), "features", options);
  cells.column_labels = Features::of_lines(features).names(cells.notes);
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

enum class Kind { ten_x, hdf5, npz, npy, matrix_market, docword, table };

Kind kind_of(Source& source, const std::string& name) {
  if (source.peek(1).empty()) source.fail("the file is empty");
  if (source.peek(4) == "\x89HDF") return Kind::hdf5;
  if (source.peek(4) == "PK\3\4") return Kind::npz;
  if (source.peek(6) == "\x93NUMPY" || name.ends_with(".npy")) return Kind::npy;
  if (name.ends_with(".npz")) source.fail("not a NumPy .npz file");
  refuse_foreign(source);
  source.skip_byte_order_mark();
  const std::string_view start = source.peek(512);
  if (name.ends_with(".mtx") || matches(start, "*%matrixmarket*")) return Kind::matrix_market;
  const bool is_docword = name.starts_with("docword") || starts_like_docword(start);
  return is_docword && !matches(name, "*.csv|*.tsv") ? Kind::docword : Kind::table;
}

// These choose which numbers are read, so passing over one would give a wrong matrix.
void refuse_unheeded(Kind kind, const fs::path& path, const ReadOptions& options) {
  const auto refuse_if = [&](bool given, Kind heeded_by, const char* field) {
    if (!given || kind == heeded_by) return;
    throw InvalidOption(fmt::format("{} is for {}, and {} is none", options.spell({field}),
                                    heeded_by == Kind::hdf5 ? "HDF5 files" : "tables",
                                    path.string()));
  };
  refuse_if(!options.layer.empty(), Kind::hdf5, "layer");
  refuse_if(options.long_form, Kind::table, "long_form");
  refuse_if(!options.drop.empty(), Kind::table, "drop");
}

template <class T>
Dataset<T> read_by_content(const fs::path& path, const ReadOptions& options) {
  if (const auto files = find_10x(path)) {
    refuse_unheeded(Kind::ten_x, path, options);
    Dataset<T> cells = read_10x<T>(*files, options);
    if (files->matrix == path) {
      cells.notes.emplace_back(
          "read as cells × features, with the barcodes and features beside it");
    }
    return cells;
  }
  Source source = Source::open(path);
  const Kind kind = kind_of(source, plain_name(path));
  refuse_unheeded(kind, path, options);
  if (kind == Kind::hdf5) {
    if (source.is_packed()) source.fail("HDF5 cannot be read while it is packed; unpack it first");
#ifdef CUNMF_HAVE_HDF5
    return read_hdf5<T>(path, options);
#else
    source.fail("this is HDF5, and cunmf was built without it; build again with -DCUNMF_HDF5=ON");
#endif
  }
  if (kind == Kind::npz) return read_npz<T>(Archive::of_zip(path), options);
  if (kind == Kind::npy) return read_npy<T>(source, options);
  if (kind == Kind::matrix_market) return read_matrix_market<T>(source, options);
  if (kind == Kind::table) return read_table<T>(source, options);
  Dataset<T> corpus = read_docword<T>(source, options);
  if (const auto vocabulary = find_vocabulary(path)) {
    corpus.column_labels = read_labels(*vocabulary, corpus.all_cols(), "words", options);
  }
  return corpus;
}

// A file with tabs in every line is laid out as features.tsv is.
Labels given_labels(const fs::path& path, Index count, const char* axis, const ReadOptions& options,
                    std::vector<std::string>& notes) {
  Labels lines = read_labels(path, count, axis, options);
  const auto has_tab = [](const std::string& line) { return line.find('\t') != line.npos; };
  if (!std::all_of(lines.begin(), lines.end(), has_tab)) return lines;
  Labels names = Features::of_lines(lines).names(notes);
  notes.push_back(fmt::format("{} has several columns, and gave labels such as {}", path.string(),
                              excerpt(names[0])));
  return names;
}

}  // namespace

std::vector<fs::path> files_read_for(const fs::path& path) {
  if (const auto files = find_10x(path)) return {files->matrix, files->barcodes, files->features};
  if (const auto vocabulary = find_vocabulary(path)) return {path, *vocabulary};
  return {path};
}

}  // namespace cunmf::io

template <class T>
cunmf::Dataset<T> cunmf::read(const std::filesystem::path& path, const ReadOptions& options) {
  const io::Interruptible scope(options.check_interrupt);
  Dataset<T> data = io::read_by_content<T>(path, options);
  if (options.share.processes > 1 && !data.slice) io::cut(data, options.share);
  if (!options.row_labels.empty()) {
    data.row_labels =
        io::given_labels(options.row_labels, data.all_rows(), "rows", options, data.notes);
  }
  if (!options.column_labels.empty()) {
    data.column_labels =
        io::given_labels(options.column_labels, data.all_cols(), "columns", options, data.notes);
  }
  return data;
}

template cunmf::Dataset<float> cunmf::read(const std::filesystem::path&, const ReadOptions&);
template cunmf::Dataset<double> cunmf::read(const std::filesystem::path&, const ReadOptions&);
