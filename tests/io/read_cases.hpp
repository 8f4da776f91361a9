// Tables of files and what reading them gives.
#pragma once

#include <sstream>
#include <string>
#include <vector>

#include <zlib.h>

#include <cunmf/read.hpp>

#include "scratch.hpp"

namespace cunmf::io {

// Such as "a b | x y | 1 0; 0 2": row labels, column labels and values.
inline std::string shown(const Dataset<double>& data) {
  const MatrixView<double> view = data.view();
  DenseMatrix<double> dense(view.rows, view.cols);
  if (!view.is_sparse()) dense = std::get<0>(data.matrix);
  for (Index row = 0; view.is_sparse() && row < view.rows; ++row) {
    for (Index at = view.offsets[row]; at < view.offsets[row + 1]; ++at) {
      dense(row, view.indices[at]) = view.values[at];
    }
  }
  std::ostringstream text;
  for (const Labels* labels : {&data.row_labels, &data.column_labels}) {
    for (const std::string& label : *labels) text << label << ' ';
    text << "| ";
  }
  for (Index row = 0; row < view.rows; ++row) {
    for (Index col = 0; col < view.cols; ++col) {
      text << (col > 0 ? " " : row > 0 ? "; " : "") << dense(row, col);
    }
  }
  return text.str();
}

struct Case {
  std::string text;
  std::string expected;
  ReadOptions options = {};
};

class Read : public Scratch {
 protected:
  void expect_read(const char* name, const std::vector<Case>& cases) {
    for (const Case& c : cases) {
      SCOPED_TRACE(c.text);
      EXPECT_NO_THROW(EXPECT_EQ(shown(read<double>(write(name, c.text), c.options)), c.expected));
    }
  }

  void expect_refused(const char* name, const std::vector<Case>& cases) {
    for (const Case& c : cases) {
      EXPECT_TRUE(refuses([&] { read<double>(write(name, c.text), c.options); }, c.expected))
          << c.text.substr(0, 200) << "\nexpected: " << c.expected;
    }
  }

  std::filesystem::path write_gzip(const std::string& name, std::string_view text) {
    std::filesystem::path path = write(name, "");
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return path;
  }
};

}  // namespace cunmf::io
