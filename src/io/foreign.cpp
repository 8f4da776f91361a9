#include "io/foreign.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "io/text.hpp"

namespace cunmf::io {
namespace {

using namespace std::string_view_literals;

struct Foreign {
  std::string_view magic;
  const char* name;
  const char* conversion;
  std::size_t offset = 0;
};

constexpr const char* from_r = "load it in R, and write it with Matrix::writeMM or write.csv";
constexpr std::array<Foreign, 16> formats = {{
    {"MATLAB 5.0 MAT", "a MATLAB file",
     "convert it with scipy.io.loadmat and scipy.io.mmwrite, or MATLAB's writematrix"},
    {"MATLAB 7.3 MAT", "a MATLAB 7.3 file",
     "convert it with h5py and numpy.save, or MATLAB's writematrix"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook", "save the sheet as CSV"},
    {"PAR1\x15", "Parquet", "convert it with pandas.read_parquet and to_csv"},
    {"ARROW1\0"sv, "Arrow or Feather", "convert it with pandas.read_feather and to_csv"},
    {"X\n\0\0\0"sv, "R's RDS", from_r},
    {"RDX2\n", "RData", from_r},
    {"RDX3\n", "RData", from_r},
    {"\x80\x04\x95", "a Python pickle", "load it if you trust it, and write it with numpy.save"},
    {"\x80\x05\x95", "a Python pickle", "load it if you trust it, and write it with numpy.save"},
    {"$FL2", "an SPSS file", "convert it with pandas.read_spss and to_csv"},
    {"<stata_dta>", "a Stata file", "convert it with pandas.read_stata and to_csv"},
    {"{\"", "JSON",
     "convert it with pandas.read_json and to_csv, or if it is BIOM, `biom convert --to-tsv`"},
    {"\xFD\x37zXZ", "packed with xz", "unpack it first"},
    {"\x28\xB5\x2F\xFD", "packed with zstd", "unpack it first"},
    {"\0ustar"sv, "a tar archive", "unpack it first", 256},
}};

// A class, and then only pairs like 3:0.5. The text may end in the middle of one.
bool starts_like_svmlight(std::string_view text) {
  while (text.starts_with('#') && text.find('\n') != text.npos)
    text.remove_prefix(text.find('\n') + 1);
  const std::size_t end = text.find_first_of("#\n");
  auto fields = words(text.substr(0, end));
  if (end == text.npos && !fields.empty()) fields.pop_back();
  const auto is_pair = [](std::string_view field) {
    const std::size_t colon = field.find(':');
    return colon != field.npos && to_number(field.substr(colon + 1)) &&
           (field.starts_with("qid:") || to_number(field.substr(0, colon)));
  };
  return fields.size() > 1 && to_number(fields[0].substr(0, fields[0].find(','))) &&
         std::all_of(fields.begin() + 1, fields.end(), is_pair);
}

}  // namespace

void refuse_foreign(Source& source) {
  const std::string_view start = source.peek(512);
  for (const auto& [magic, name, conversion, offset] : formats) {
    if (start.size() > offset && start.substr(offset).starts_with(magic)) {
      source.fail(fmt::format("this is {}; {}", name, conversion));
    }
  }
  if (starts_like_svmlight(start)) {
    source.fail(
        "this is svmlight, or LIBSVM; convert it with sklearn.datasets.load_svmlight_file and "
        "scipy.sparse.save_npz");
  }
}

}  // namespace cunmf::io
