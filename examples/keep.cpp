// Fits a table of counts, keeps the model in a folder, and applies it again.
//   keep twelve-terms.csv FOLDER
#include <cmath>
#include <cstdio>

#include <cunmf/io.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) throw cunmf::InvalidOption("usage: keep INPUT FOLDER");
  const char* input = argv[1];
  const char* folder = argv[2];
  cunmf::Options options;
  options.beta = cunmf::kullback_leibler;

  cunmf::Dataset<float> data = cunmf::read<float>(input);
  cunmf::Model<float> model = cunmf::fit_model(data, 2, options);  // model.W, model.H
  cunmf::save(model, folder);

  // The loss, the labels and any weighting come from the folder.
  cunmf::Result<float> again = cunmf::load<float>(folder).transform(cunmf::read<float>(input));
  std::printf("divergence %g in the fit, and %g in the transform\n", model.loss, again.loss);
  return std::abs(again.loss - model.loss) < 1e-2 * model.loss ? 0 : 1;
} catch (const cunmf::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
