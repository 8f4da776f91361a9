// Finds two topics in five documents, then places a new document among them.
#include <cstdio>
#include <vector>

#include <cunmf/cunmf.hpp>

int main() try {
  const std::vector<const char*> terms = {"orbit", "comet", "moon", "flour", "yeast", "oven"};
  const std::vector<float> counts = {6, 4, 2, 0, 0, 0,  //
                                     3, 2, 1, 0, 0, 0,  //
                                     0, 0, 0, 6, 2, 4,  //
                                     0, 0, 0, 9, 3, 6,  //
                                     3, 2, 1, 3, 1, 2};
  const cunmf::Result<float> result = cunmf::fit(cunmf::dense(counts.data(), 5, 6), 2);
  std::printf("%s on %s, relative error %.1e\n", cunmf::to_string(result.stop_reason),
              result.device.c_str(), result.relative_error);

  const cunmf::Canonical form = cunmf::canonical(result.W.view(), result.H.view());
  for (cunmf::Index topic = 0; topic < 2; ++topic) {
    std::printf("topic %d:", static_cast<int>(topic + 1));
    for (const cunmf::Index term : cunmf::top_entries(form.column_profiles, topic, 3)) {
      std::printf(" %s", terms[term]);
    }
    std::printf("\n");
  }

  // One sparse row: "orbit" three times and "flour" once.
  const std::vector<int> offsets = {0, 2};
  const std::vector<int> indices = {0, 3};
  const std::vector<float> values = {3, 1};
  const auto document = cunmf::csr(1, 6, 2, offsets.data(), indices.data(), values.data());
  const cunmf::Result<float> placed = cunmf::transform(document, result.H.view());
  const auto shares = cunmf::proportions(placed.W.view(), result.H.view());
  std::printf("the new document divides %.2f : %.2f\n", shares(0, 0), shares(0, 1));
  return result.relative_error < 1e-3 ? 0 : 1;
} catch (const cunmf::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
