// What scipy.sparse.save_npz writes: a zip of .npy arrays, named by the sparse format.
#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include <fmt/core.h>
#include <zip.h>

#include "io/assemble.hpp"
#include "io/formats.hpp"
#include "io/npy.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

constexpr Index max_exact = Index{1} << 53;

bool has(const Archive& archive, std::string_view member) {
  return std::find(archive.members.begin(), archive.members.end(), member) != archive.members.end();
}

void require(bool holds, const Archive& archive, std::string_view message) {
  if (!holds) throw InvalidInput(fmt::format("{}: {}", archive.name, message));
}

Source open_member(const Archive& archive, const std::string& member) {
  require(has(archive, member), archive, fmt::format("the array \"{}\" is missing", member));
  return archive.open(member);
}

template <class Integer>
std::vector<Integer> integers(const Archive& archive, const std::string& member, Index least,
                              Index most) {
  Source source = open_member(archive, member);
  return NpyArray(source).integers<Integer>(least, most);
}

struct Compressed {
  std::vector<Index> offsets;
  std::vector<std::int32_t> indices;

  [[nodiscard]] Index major_of(Index position) const {
    return std::upper_bound(offsets.begin(), offsets.end(), position) - offsets.begin() - 1;
  }
};

Compressed read_compressed(const Archive& archive, Index majors, Index minors, Index stored) {
  Compressed read{integers<Index>(archive, "indptr", 0, stored),
                  integers<std::int32_t>(archive, "indices", 0, minors - 1)};
  require(std::ssize(read.indices) == stored, archive, "indices and data differ in length");
  require(std::ssize(read.offsets) == majors + 1, archive,
          fmt::format("indptr has {} elements, not {}", read.offsets.size(), majors + 1));
  const auto fall = std::is_sorted_until(read.offsets.begin(), read.offsets.end());
  require(fall == read.offsets.end(), archive,
          fmt::format("indptr decreases at element {} (counting from 1)",
                      fall - read.offsets.begin() + 1));
  require(read.offsets.front() == 0 && read.offsets.back() == stored, archive,
          fmt::format("indptr must run from 0 to {}, the length of data", stored));
  return read;
}

struct Data {
  std::vector<Index> shape;
  bool fortran_order = false;

  /// The subscripts of the element at a position in the file.
  [[nodiscard]] std::array<Index, 3> subscripts(Index position) const {
    std::array<Index, 3> found{};
    for (std::size_t i = 0; i < shape.size(); ++i) {
      const std::size_t axis = fortran_order ? i : shape.size() - 1 - i;
      found[axis] = position % shape[axis];
      position /= shape[axis];
    }
    return found;
  }
};

/// From an element's position in "data" to its row and column. Only DIA's can be out of range.
using Locate = std::function<std::pair<Index, Index>(Index)>;

// SciPy's newer form of COO: the rows and the columns as one array of 2 × stored.
Locate locate_coords(const Archive& archive, Index rows, Index cols, Index stored) {
  Source source = archive.open("coords");
  NpyArray array(source);
  require(array.shape() == std::vector<Index>{2, stored} && !array.fortran_order(), archive,
          "coords must be a row-major array of two rows as long as data");
  auto coords = array.integers<std::int32_t>(0, max_side);
  for (Index at = 0; at < stored; ++at) {
    if (coords[at] < rows && coords[stored + at] < cols) continue;
    require(false, archive, describe_cell(coords[at], coords[stored + at]) + " is out of range");
  }
  return [stored, coords = std::move(coords)](Index at) {
    return std::pair<Index, Index>(coords[at], coords[stored + at]);
  };
}

Locate locate_coo(const Archive& archive, Index rows, Index cols, Index stored) {
  if (has(archive, "coords")) return locate_coords(archive, rows, cols, stored);
  auto row = integers<std::int32_t>(archive, "row", 0, rows - 1);
  auto col = integers<std::int32_t>(archive, "col", 0, cols - 1);
  require(std::ssize(row) == stored && std::ssize(col) == stored, archive,
          "row, col and data differ in length");
  return [row = std::move(row), col = std::move(col)](Index at) {
    return std::pair<Index, Index>(row[at], col[at]);
  };
}

Locate locate_bsr(const Archive& archive, Index rows, Index cols, const Data& data) {
  const Index height = data.shape[1];
  const Index width = data.shape[2];
  require(height > 0 && width > 0 && rows % height == 0 && cols % width == 0, archive,
          "the blocks do not tile the matrix");
  auto blocks = read_compressed(archive, rows / height, cols / width, data.shape[0]);
  return [=, blocks = std::move(blocks)](Index at) {
    const auto [block, row, col] = data.subscripts(at);
    return std::pair(blocks.major_of(block) * height + row, blocks.indices[block] * width + col);
  };
}

Locate locate_dia(const Archive& archive, const Data& data) {
  auto offsets = integers<Index>(archive, "offsets", -max_side, max_side);
  require(std::ssize(offsets) == data.shape[0], archive, "offsets and data differ in length");
  return [data, offsets = std::move(offsets)](Index at) {
    const auto [diagonal, col, unused] = data.subscripts(at);
    return std::pair(col - offsets[diagonal], col);
  };
}

template <class T>
SparseMatrix<T> read_sparse(const Archive& archive, const ReadOptions& options) {
  Source format_source = open_member(archive, "format");
  const std::string format = NpyArray(format_source).text();
  const auto shape = integers<Index>(archive, "shape", 0, max_exact);
  require(shape.size() == 2, archive,
          fmt::format("the array is {}-D, and NMF needs a matrix", shape.size()));
  const Index rows = shape[0];
  const Index cols = shape[1];

  Source data_source = open_member(archive, "data");
  NpyArray array(data_source);
  const Data data{array.shape(), array.fortran_order()};
  const std::size_t dimensions = format == "bsr" ? 3 : format == "dia" ? 2 : 1;
  require(data.shape.size() == dimensions, archive, fmt::format("data must be {}-D", dimensions));
  ValueCheck check(options);
  std::vector<T> values = array.values<T>(check);
  const Index stored = std::ssize(values);
  if (const auto problem = size_problem(rows, cols, stored)) require(false, archive, *problem);

  Compressed compressed;
  Locate locate;
  if (format == "csr" || format == "csc") {
    const bool by_rows = format == "csr";
    compressed = read_compressed(archive, by_rows ? rows : cols, by_rows ? cols : rows, stored);
    locate = [&compressed, by_rows](Index at) {
      const Index major = compressed.major_of(at);
      const Index minor = compressed.indices[at];
      return by_rows ? std::pair(major, minor) : std::pair(minor, major);
    };
  } else if (format == "coo") {
    locate = locate_coo(archive, rows, cols, stored);
  } else if (format == "bsr") {
    locate = locate_bsr(archive, rows, cols, data);
  } else {
    require(format == "dia", archive, fmt::format("unknown sparse format {}", excerpt(format)));
    locate = locate_dia(archive, data);
  }
  check.finish(archive.name,
               [&](Place place) { return std::apply(describe_cell, locate(place.major)); });

  if (format == "csr") {
    SparseMatrix<T> matrix{rows, cols, std::move(compressed.offsets), std::move(compressed.indices),
                           std::move(values)};
    sort_rows(matrix, options.threads);
    return matrix;
  }
  EntryBlocks<T> entries;
  for (Index at = 0; at < stored; ++at) {
    const auto [row, col] = locate(at);
    if (row < 0 || row >= rows || col >= cols) continue;
    append(entries, {static_cast<std::int32_t>(row), static_cast<std::int32_t>(col), values[at]});
  }
  // Freed before the matrix is made, to lower the peak.
  locate = nullptr;
  compressed = {};
  values = std::vector<T>();
  return assemble(std::move(entries), rows, cols, options.threads);
}

}  // namespace

Archive Archive::of_zip(const std::filesystem::path& path) {
  Archive archive{path.string()};
  zip_t* opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  require(opened != nullptr, archive, "the zip archive is truncated or damaged");
  const std::shared_ptr<zip_t> zip(opened, zip_discard);
  require(zip_name_locate(opened, "xl/workbook.xml", 0) < 0, archive,
          "this is an Excel workbook (xlsx); save the sheet as CSV");
  for (zip_int64_t index = 0; index < zip_get_num_entries(opened, 0); ++index) {
    const char* name = zip_get_name(opened, index, 0);
    const std::string_view member = name != nullptr ? name : "";
    if (member.ends_with(".npy")) archive.members.emplace_back(member.substr(0, member.size() - 4));
  }
  const auto size = static_cast<double>(std::filesystem::file_size(path));
  archive.open = [zip, size, outer = archive.name](const std::string& member) {
    const std::string name = fmt::format("{} ({}.npy)", outer, printable(member));
    zip_file_t* inner = zip_fopen(zip.get(), (member + ".npy").c_str(), 0);
    if (inner == nullptr) throw InvalidInput(fmt::format("{}: {}", name, zip_strerror(zip.get())));
    const std::shared_ptr<zip_file_t> file(inner, [zip](zip_file_t* done) { zip_fclose(done); });
    const auto pull = [file, name](char* out, std::size_t capacity) {
      const zip_int64_t count = zip_fread(file.get(), out, capacity);
      if (count < 0) {
        throw InvalidInput(fmt::format("{}: damaged: {}", name, zip_file_strerror(file.get())));
      }
      return static_cast<std::size_t>(count);
    };
    return Source(name, pull, size, Source::deflate_ratio);
  };
  return archive;
}

template <class T>
Dataset<T> read_npz(const Archive& archive, const ReadOptions& options) {
  if (has(archive, "format")) return {read_sparse<T>(archive, options)};
  require(!archive.members.empty(), archive,
          "a zip archive without NumPy arrays; unpack it, or save a spreadsheet as CSV");
  require(archive.members.size() == 1, archive,
          fmt::format("there are {} arrays and no sparse matrix; save the one to factorize alone",
                      archive.members.size()));
  Source only = archive.open(archive.members[0]);
  return read_npy<T>(only, options);
}

template Dataset<float> read_npz(const Archive&, const ReadOptions&);
template Dataset<double> read_npz(const Archive&, const ReadOptions&);

}  // namespace cunmf::io
