// Topics: their terms, documents, coherence and names.
#include <optional>
#include <utility>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cunmf/topics.hpp>

#include "python/arrays.hpp"
#include "python/processes.hpp"

namespace cunmf::python {
namespace {

using namespace nb::literals;

std::vector<Topic> find_topics(const Matrix& W, const Matrix& H, Index terms, Index documents,
                               Ranking ranking, const std::optional<Doubles>& lengths) {
  const std::vector<double> known = lengths ? to_vector(*lengths) : std::vector<double>();
  return in_precision_of(H, [&]<class T>(T) {
    return without_gil(
        [&] { return topics(W.dense<T>(), H.dense<T>(), {terms, documents, ranking}, known); });
  });
}

nb::object coherence_in(const std::vector<Topic>& found, const Matrix& V) {
  return to_numpy(in_precision_of(
      V, [&]<class T>(T) { return without_gil([&] { return coherence(found, V.view<T>()); }); }));
}

nb::object lengths_of(const Matrix& V) {
  return to_numpy(in_precision_of(
      V, [&]<class T>(T) { return without_gil([&] { return document_lengths(V.view<T>()); }); }));
}

Labels with_names(const Labels& names, Index k,
                  const std::vector<std::pair<Index, std::string>>& pairs) {
  std::vector<NewName> changes;
  changes.reserve(pairs.size());
  for (const auto& [component, name] : pairs) changes.push_back({component, name});
  return renamed(names, k, changes);
}

nb::tuple map_of(const Matrix& proportions, Index most_bands, const std::vector<Index>& groups) {
  ProportionMap map =
      without_gil([&] { return map_proportions(proportions.dense<double>(), most_bands, groups); });
  return nb::make_tuple(to_numpy(std::move(map.order)), to_numpy(std::move(map.bands)));
}

}  // namespace

void bind_topics(nb::module_& module) {
  nb::enum_<Ranking>(module, "Ranking")
      .value("distinctiveness", Ranking::distinctiveness)
      .value("weight", Ranking::weight);
  nb::class_<Topic::Entry>(module, "Entry")
      .def_ro("position", &Topic::Entry::position)
      .def_ro("share", &Topic::Entry::share);
  nb::class_<Topic>(module, "Topic")
      .def_ro("share", &Topic::share)
      .def_ro("terms", &Topic::terms)
      .def_ro("documents", &Topic::documents);
  module.def("topics", &find_topics, "W"_a, "H"_a, "terms"_a, "documents"_a, "ranking"_a,
             "lengths"_a.none());
  module.def("heaviest_first", &heaviest_first);
  module.def("coherence", &coherence_in);
  module.def("document_lengths", &lengths_of);
  module.def("renamed", &with_names);
  module.def("map_proportions", &map_of);
}

}  // namespace cunmf::python
