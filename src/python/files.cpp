// Result folders.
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
  fields["sources"] =
      nb::tuple(nb::cast(std::vector<Path>(model.sources.begin(), model.sources.end())));
  return fields;
}

template <class T>
DenseMatrix<T> copy_of(const Matrix& factor) {
  Dataset<T> checked = to_dataset<T>(factor.dense<T>());
  return std::get<DenseMatrix<T>>(std::move(checked.matrix));
}

void save_result(const Path& folder, const Matrix& W, const Matrix& H, Labels rows, Labels columns,
                 Labels components, bool by_columns, const std::optional<Doubles>& idf,
                 const std::vector<Path>& sources, const nb::dict& report) {
  in_precision_of(H, [&]<class T>(T) {
    Model<T> model{{{}, copy_of<T>(W), copy_of<T>(H)},
                   {.documents = by_columns ? Documents::columns : Documents::rows,
                    .row_labels = std::move(rows),
                    .column_labels = std::move(columns),
                    .component_labels = std::move(components)}};
    if (idf) model.idf = to_vector(*idf);
    model.sources.assign(sources.begin(), sources.end());
    read_report(report, model, model);
    without_gil([&] { save(model, folder); });
  });
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("load", [](const Path& folder) {
    io::OpenedResult result = without_gil([&] { return io::open_result(folder); });
    return nb::make_tuple(
        std::visit([](auto& model) { return to_python(std::move(model)); }, result.model),
        nb::bytes(result.manifest.data(), result.manifest.size()));
  });
  module.def("save", &save_result, "folder"_a, "W"_a, "H"_a, "rows"_a, "columns"_a, "components"_a,
             "by_columns"_a, "idf"_a.none(), "sources"_a, "report"_a);
}

}  // namespace cunmf::python
