// Writes a well-formed HDF5 file from a description, for tests and the fuzzer. Each line is
//
//   PATH[@ATTRIBUTE] TYPE SHAPE CHUNK VALUE...
//
// A shape is 3, 2x3 or - for none. Values repeat to fill it, and with none nothing is written. A
// line that the library rejects is passed over.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "io/hdf5.hpp"
#include "io/text.hpp"

namespace cunmf::io::hdf5 {

inline std::vector<hsize_t> sizes_in(std::string text) {
  std::replace(text.begin(), text.end(), 'x', ' ');
  std::vector<hsize_t> sizes;
  for (const std::string_view word : words(text)) {
    const double size = to_number(word).value_or(-1);
    if (size >= 0 && size < 1e13 && sizes.size() < 3) sizes.push_back(static_cast<hsize_t>(size));
  }
  return sizes;
}

inline Handle type_named(const std::string& name) {
  const std::map<std::string, hid_t> numbers = {{"u1", H5T_STD_U8LE},   {"i4", H5T_STD_I32LE},
                                                {"i8", H5T_STD_I64BE},  {"f4", H5T_IEEE_F32LE},
                                                {"f8", H5T_IEEE_F64BE}, {"bits", H5T_STD_B8LE}};
  if (numbers.contains(name)) return Handle(H5Tcopy(numbers.at(name)));
  Handle text(H5Tcopy(H5T_C_S1));
  H5Tset_size(text, name == "fixed" ? 8 : H5T_VARIABLE);
  if (name != "records") return text;
  Handle record(H5Tcreate(H5T_COMPOUND, sizeof(char*)));
  H5Tinsert(record, "index", 0, text);
  return record;
}

inline void write_line(hid_t file, const std::vector<std::string>& word) {
  constexpr double most_written = 4096;
  const std::string path = word[0].substr(0, word[0].find('@'));
  const Handle parents(H5Pcreate(H5P_LINK_CREATE));
  H5Pset_create_intermediate_group(parents, 1);
  if (word[1] == "link") {
    H5Lcreate_soft(word[2].c_str(), file, path.c_str(), parents, H5P_DEFAULT);
    return;
  }
  const auto shape = sizes_in(word[2]);
  const auto chunk = sizes_in(word[3]);
  double count = 1;
  double chunk_size = 1;
  for (const hsize_t size : shape) count *= size;
  for (const hsize_t size : chunk) chunk_size *= size;
  const bool written = word.size() > 4 && count > 0 && std::max(count, chunk_size) <= most_written;

  std::vector<double> numbers;
  std::vector<const char*> texts;
  std::string fixed;
  for (std::size_t i = 0; written && i < count; ++i) {
    const std::string& value = word[4 + i % (word.size() - 4)];
    numbers.push_back(to_number(value).value_or(0));
    texts.push_back(value.c_str());
    fixed.append(value).resize(8 * (i + 1));
  }
  const Handle type = type_named(word[1]);
  const bool is_text = H5Tget_class(type) == H5T_STRING || word[1] == "records";
  const hid_t given = is_text ? hid_t{type} : H5T_NATIVE_DOUBLE;
  const void* values = is_text ? static_cast<const void*>(texts.data()) : numbers.data();
  if (word[1] == "fixed") values = fixed.data();

  const Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr));
  if (path != word[0]) {
    if (!written) return;
    const Handle group(H5Gcreate2(file, path.c_str(), parents, H5P_DEFAULT, H5P_DEFAULT));
    const Handle owner(H5Oopen(file, path.c_str(), H5P_DEFAULT));
    const char* name = word[0].c_str() + path.size() + 1;
    H5Awrite(Handle(H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT)), given, values);
    return;
  }
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
  if (!chunk.empty()) {
    H5Pset_chunk(creation, static_cast<int>(chunk.size()), chunk.data());
    H5Pset_deflate(creation, 1);
  }
  const Handle array(H5Dcreate2(file, path.c_str(), type, space, parents, creation, H5P_DEFAULT));
  if (written) H5Dwrite(array, given, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
}

inline void write_described(const std::filesystem::path& path, std::string_view description) {
  const Library library;
  const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
  while (!description.empty()) {
    const std::string_view line = description.substr(0, description.find('\n'));
    description.remove_prefix(std::min(line.size() + 1, description.size()));
    const auto word = words(line);
    if (word.size() >= 4) write_line(file, {word.begin(), word.end()});
  }
}

}  // namespace cunmf::io::hdf5
