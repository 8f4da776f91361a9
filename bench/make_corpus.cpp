// Writes a generated corpus as Matrix Market, with terms that name their planted topic.
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>

#include <fmt/core.h>

#include "corpus.hpp"

namespace {

std::ofstream create(const std::filesystem::path& path) {
  std::ofstream file(path);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  return file;
}

}  // namespace

int main(int argc, char** argv) try {
  using cunmf::Index;
  if (argc != 3 && argc != 6) {
    std::fputs(
        "usage: make_corpus DIR (20news | nytimes | pubmed | cells | DOCUMENTS TERMS STORED "
        "TOPICS)\n",
        stderr);
    return 2;
  }
  const cunmf::bench::CorpusShape shape = cunmf::bench::parse_corpus_shape({argv + 2, argv + argc});
  const auto began = std::chrono::steady_clock::now();
  const cunmf::SparseMatrix<float> corpus = cunmf::bench::make_corpus(shape);
  fmt::print("generated {} documents x {} terms, {} non-zeros, {} topics in {:.2f} s\n",
             corpus.rows, corpus.cols, corpus.values.size(), shape.topics,
             std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());

  const std::filesystem::path folder = argv[1];
  std::filesystem::create_directories(folder);
  std::ofstream counts = create(folder / "counts.mtx");
  counts << fmt::format("%%MatrixMarket matrix coordinate integer general\n{} {} {}\n", corpus.rows,
                        corpus.cols, corpus.values.size());
  for (Index row = 0; row < corpus.rows; ++row) {
    for (Index entry = corpus.offsets[row]; entry < corpus.offsets[row + 1]; ++entry) {
      counts << fmt::format("{} {} {}\n", row + 1, corpus.indices[entry] + 1,
                            static_cast<Index>(corpus.values[entry]));
    }
  }
  counts.close();
  std::ofstream terms = create(folder / "terms.txt");
  for (Index term = 0; term < corpus.cols; ++term) {
    terms << fmt::format("t{}_{}\n", cunmf::bench::topic_of_term(shape, term), term / shape.topics);
  }
  terms.close();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "make_corpus: %s\n", error.what());
  return 1;
}
