// The steps of a model: matching names, weighting, and the objective of a transform.
#include <optional>
#include <utility>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cunmf/model.hpp>

#include "python/arrays.hpp"
#include "python/fields.hpp"
#include "python/processes.hpp"
#include "python/spelling.hpp"

namespace cunmf::python {
namespace {

using namespace nb::literals;

template <class T>
Dataset<T> copy_of(const Matrix& V) {
  return without_gil([&] { return to_dataset(V.view<T>()); });
}

nb::tuple tfidf(const Matrix& V, nb::handle processes) {
  return in_precision_of(V, [&]<class T>(T) {
    Dataset<T> data = copy_of<T>(V);
    run_interruptibly({}, nb::none(), processes,
                      [&](const Options& options) { apply_tfidf(data, options.communicator); });
    return nb::make_tuple(take_matrix(data), to_numpy(std::move(data.idf)));
  });
}

nb::tuple tfidf_survey(const Matrix& V, HoldOut method) {
  return in_precision_of(V, [&]<class T>(T) {
    Dataset<T> data = copy_of<T>(V);
    const HoldOut chosen = without_gil([&] { return prepare_tfidf_survey(data, method); });
    return nb::make_tuple(take_matrix(data), chosen, data.notes);
  });
}

nb::tuple conformed(const Matrix& V, Labels names, const Matrix& H, Labels terms,
                    const std::optional<Doubles>& idf, const std::optional<Doubles>& gene_weights,
                    Absent absent) {
  Description model{.column_labels = std::move(terms)};
  if (idf) model.idf = to_vector(*idf);
  if (gene_weights) model.gene_weights = to_vector(*gene_weights);
  return in_precision_of(V, [&]<class T>(T) {
    Dataset<T> data = copy_of<T>(V);
    data.column_labels = std::move(names);
    DenseMatrix<T> components =
        without_gil([&] { return conform(data, model, H.dense<T>(), {absent, spell_as_keyword}); });
    return nb::make_tuple(take_matrix(data), to_numpy(std::move(components)), data.notes);
  });
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::enum_<Absent>(module, "Absent")
      .value("error", Absent::error)
      .value("shared", Absent::shared)
      .value("zero", Absent::zero);
  module.def("tfidf", &tfidf);
  module.def("prepare_tfidf_survey", &tfidf_survey);
  module.def("conform", &conformed, "V"_a, "names"_a, "H"_a, "terms"_a, "idf"_a.none(),
             "gene_weights"_a.none(), "absent"_a);
  module.def("match_names", [](const Labels& given, const Labels& wanted, const char* given_side,
                               const char* noun) {
    Match match = match_names(given, wanted, {given_side, "X", noun});
    return std::pair(std::move(match.sources), std::move(match.notes));
  });
  module.def(
      "transform_options",
      [](const nb::dict& fields, const Options& running) {
        Report report;
        Description model;
        read_report(fields, report, model);
        return transform_options(model, report, running);
      },
      nb::keep_alive<0, 2>());  // which keeps the allocator
}

}  // namespace cunmf::python
