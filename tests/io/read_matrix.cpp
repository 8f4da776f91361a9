// read_matrix f32|f64 FILE: reads a file and prints the seconds that it took, the matrix's bytes
// and the sum of its values, for bench/read_speed.py.
#include <chrono>
#include <cstdio>
#include <numeric>
#include <string_view>

#include <cunmf/read.hpp>

namespace {

template <class T>
void measure(const char* path) {
  const auto start = std::chrono::steady_clock::now();
  const auto data = cunmf::read<T>(path);
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  const auto& matrix = std::get<cunmf::SparseMatrix<T>>(data.matrix);
  const std::size_t bytes = matrix.values.size() * (sizeof(T) + sizeof(matrix.indices[0])) +
                            matrix.offsets.size() * sizeof(matrix.offsets[0]);
  std::printf("%f %zu %.17g\n", seconds.count(), bytes,
              std::accumulate(matrix.values.begin(), matrix.values.end(), 0.0));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw cunmf::InvalidOption("usage: read_matrix f32|f64 FILE");
  (std::string_view(argv[1]) == "f32" ? measure<float> : measure<double>)(argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
