// read_matrix f32|f64 FILE: reads a file and prints the seconds that it took, the matrix's bytes
// and the sum of its values, for bench/read_speed.py.
#include <chrono>
#include <cstdint>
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
  const cunmf::MatrixView<T> V = data.view();
  const std::size_t count = V.is_sparse() ? V.stored : V.rows * V.cols;
  const std::size_t pattern = count * sizeof(std::int32_t) + (V.rows + 1) * sizeof(cunmf::Index);
  std::printf("%f %zu %.17g\n", seconds.count(), count * sizeof(T) + (V.is_sparse() ? pattern : 0),
              std::accumulate(V.values, V.values + count, 0.0));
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
