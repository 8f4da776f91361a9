// Result folders and reports.
#include <utility>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cunmf/io.hpp>

#include "io/names.hpp"
#include "io/result_folder.hpp"
#include "python/arrays.hpp"
#include "python/fields.hpp"
#include "python/processes.hpp"

namespace cunmf::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

template <class T>
nb::dict to_python(Model<T> model) {
  const auto or_none = [](const Labels& labels) {
    return labels.empty() ? nb::none() : nb::cast(labels);
  };
  nb::dict fields;
  fields["W"] = to_numpy(std::move(model.W));
  fields["H"] = to_numpy(std::move(model.H));
  fields["row_labels"] = or_none(model.row_labels);
  fields["column_labels"] = or_none(model.column_labels);
  fields["component_labels"] = or_none(model.component_labels);
  fields["documents"] = io::name_of(model.documents);
  fields["idf"] = model.idf.empty() ? nb::none() : to_numpy(std::move(model.idf));
  fields["document_lengths"] =
      model.document_lengths.empty() ? nb::none() : to_numpy(std::move(model.document_lengths));
  fields["sources"] =
      nb::tuple(nb::cast(std::vector<Path>(model.sources.begin(), model.sources.end())));
  return fields;
}

template <class T>
DenseMatrix<T> copy_of(const Matrix& factor) {
  Dataset<T> checked = to_dataset<T>(factor.dense<T>());
  return std::get<DenseMatrix<T>>(std::move(checked.matrix));
}

// A copy of a Factorization, to be written.
class HeldModel {
 public:
  HeldModel(const Matrix& W, const Matrix& H, Labels rows, Labels columns, Labels components,
            bool by_columns, const std::optional<Doubles>& idf,
            const std::optional<Doubles>& lengths, const std::vector<Path>& sources,
            const nb::dict& report) {
    in_precision_of(H, [&]<class T>(T) {
      Model<T> model{{{}, copy_of<T>(W), copy_of<T>(H)},
                     {.documents = by_columns ? Documents::columns : Documents::rows,
                      .row_labels = std::move(rows),
                      .column_labels = std::move(columns),
                      .component_labels = std::move(components),
                      .sources = {sources.begin(), sources.end()}}};
      if (idf) model.idf = to_vector(*idf);
      if (lengths) model.document_lengths = to_vector(*lengths);
      read_report(report, model, model);
      model_ = std::move(model);
    });
  }

  void write_folder(const Path& folder) const {
    std::visit([&](const auto& model) { save(model, folder); }, model_);
  }

  void write_report(const std::vector<Topic>& topics, const Path& file,
                    const std::vector<double>& coherence) const {
    std::visit([&](const auto& model) { save_report(model, topics, file, coherence); }, model_);
  }

 private:
  std::variant<Model<float>, Model<double>> model_;
};

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load", [](const Path& folder) {
    io::OpenedResult result = without_gil([&] { return io::open_result(folder); });
    return nb::make_tuple(
        std::visit([](auto& model) { return to_python(std::move(model)); }, result.model),
        nb::bytes(result.manifest.data(), result.manifest.size()));
  });
  const nb::call_guard<nb::gil_scoped_release> no_gil;
  nb::class_<HeldModel>(module, "Model")
      .def(nb::init<const Matrix&, const Matrix&, Labels, Labels, Labels, bool,
                    const std::optional<Doubles>&, const std::optional<Doubles>&,
                    const std::vector<Path>&, const nb::dict&>(),
           "W"_a, "H"_a, "rows"_a, "columns"_a, "components"_a, "by_columns"_a, "idf"_a.none(),
           "lengths"_a.none(), "sources"_a, "report"_a)
      .def("save", &HeldModel::write_folder, no_gil)
      .def("save_report", &HeldModel::write_report, no_gil);
}

}  // namespace cunmf::python
