#include "io/npz_writer.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include <fmt/core.h>
#include <zip.h>

#include <cunmf/error.hpp>

#include "io/npy.hpp"

namespace cunmf::io {
namespace {

template <class Item>
std::string npy_of(std::string_view type, std::string_view shape, const std::vector<Item>& items) {
  return npy_header(type, shape)
      .append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item));
}

void require(bool holds) {
  if (!holds) throw WriteError("cannot make a .npz archive");
}

}  // namespace

std::string frame_as_npz(const DenseMatrix<double>& values, const Labels& columns) {
  std::vector<Index> index(values.rows);
  std::iota(index.begin(), index.end(), 0);
  const std::size_t width = std::ranges::max(columns, {}, &std::string::size).size();
  std::vector<char32_t> letters(columns.size() * width);
  for (std::size_t j = 0; j < columns.size(); ++j)
    std::ranges::copy(columns[j], &letters[j * width]);
  const std::array<std::pair<const char*, std::string>, 3> members{{
      {"data.npy", npy_of("<f8", fmt::format("{}, {}", values.rows, values.cols), values.values)},
      {"index.npy", npy_of("<i8", fmt::format("{},", values.rows), index)},
      {"columns.npy", npy_of(fmt::format("<U{}", width), fmt::format("{},", values.cols), letters)},
  }};

  const std::unique_ptr<zip_source_t, decltype(&zip_source_free)> buffer(
      zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  zip_t* archive = buffer ? zip_open_from_source(buffer.get(), ZIP_TRUNCATE, nullptr) : nullptr;
  require(archive != nullptr);
  zip_source_keep(buffer.get());  // closing the archive would free it
  for (const auto& [name, bytes] : members) {
    require(zip_file_add(archive, name, zip_source_buffer(archive, bytes.data(), bytes.size(), 0),
                         0) >= 0);
  }
  zip_stat_t status;
  require(zip_close(archive) == 0 && zip_source_stat(buffer.get(), &status) == 0 &&
          zip_source_open(buffer.get()) == 0);
  std::string bytes(status.size, '\0');
  require(zip_source_read(buffer.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  zip_source_close(buffer.get());
  return bytes;
}

}  // namespace cunmf::io
