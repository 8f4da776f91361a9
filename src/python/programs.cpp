// Gene programs.
#include <utility>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cunmf/programs.hpp>

#include "core/dense_views.hpp"
#include "python/pools.hpp"
#include "python/processes.hpp"

namespace cunmf::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Score = std::tuple<Index, double, double, double>;

CellCounts prepare(const Matrix& counts, Index genes, const Options& options,
                   nb::handle processes) {
  return in_precision_of(counts, [&]<class T>(T) {
    return interruptible(options, nb::none(), processes, [&](const Options& watched) {
      return prepare_counts(counts.view<T>(), genes, watched);
    });
  });
}

nb::tuple survey(const CellCounts& cells, const std::vector<Index>& ranks, const Options& options,
                 nb::handle on_progress, nb::handle processes) {
  ProgramSurvey found = interruptible(options, on_progress, processes, [&](const Options& watched) {
    return survey_programs(cells, ranks, watched);
  });
  std::vector<Score> scores;
  scores.reserve(found.scores.size());
  for (const auto& [k, silhouette, stability, error] : found.scores) {
    scores.emplace_back(k, silhouette, stability, error);
  }
  nb::list pools;
  for (ComponentPool& pool : found.pools) pools.append(to_python(std::move(pool)));
  return nb::make_tuple(scores, pools, found.best, found.rule, found.at_edge);
}

nb::tuple programs(const CellCounts& cells, Index k, const Doubles& components,
                   const Doubles& distances, const Doubles& losses, double threshold,
                   const Options& options, nb::handle processes) {
  const PoolView pool = pool_view(k, components, distances, losses);
  GenePrograms found = interruptible(options, nb::none(), processes, [&](const Options& watched) {
    return gene_programs(cells, pool, threshold, watched);
  });
  nb::dict fields;
  fields["W"] = to_numpy(std::move(found.W));
  fields["H"] = to_numpy(std::move(found.H));
  fields["spectra"] = to_numpy(std::move(found.spectra));
  fields["gene_scores"] = to_numpy(std::move(found.gene_scores));
  fields["stability"] = to_numpy(std::move(found.stability));
  fields["clusters"] = to_numpy(std::move(found.clusters));
  fields["silhouette"] = found.silhouette;
  return nb::make_tuple(fields, Report(static_cast<const Report&>(found)),
                        to_numpy(std::move(found.gene_weights)));
}

template <class T>
DenseMatrix<T> copy_of(const Matrix& matrix) {
  DenseMatrix<T> copy(matrix.rows(), matrix.cols());
  copy_on_host(copy.view(), matrix.dense<T>());
  return copy;
}

void save_program_tables(const Path& folder, const Matrix& W, const Matrix& H,
                         const Matrix& spectra, const Matrix& scores, Labels cells, Labels genes,
                         std::vector<Index> chosen, const Doubles& weights, double threshold) {
  GenePrograms made{{{{}, copy_of<float>(W), copy_of<float>(H)},
                     {.row_labels = std::move(cells), .column_labels = std::move(genes)}},
                    std::move(chosen),
                    copy_of<double>(spectra),
                    copy_of<double>(scores)};
  made.gene_weights = to_vector(weights);
  made.outlier_threshold = threshold;
  const nb::gil_scoped_release no_gil;
  save_tables(made, folder);
}

}  // namespace

void bind_programs(nb::module_& module) {
  module.attr("default_program_genes") = default_program_genes;
  module.attr("default_program_restarts") = default_program_restarts;
  module.def("program_options", &program_options);
  nb::class_<CellCounts>(module, "CellCounts")
      .def_ro("genes", &CellCounts::genes)
      .def_ro("notes", &CellCounts::notes)
      .def_prop_ro("mean", [](const CellCounts& cells) { return to_numpy(cells.mean); })
      .def("scaled", [](const CellCounts& cells) {
        Dataset<float> scaled{cells.scaled};
        return take_matrix(scaled);
      });
  module.def("prepare_counts", &prepare, nb::keep_alive<0, 1>());
  module.def("survey_programs", &survey, "cells"_a, "ranks"_a, "options"_a, "on_progress"_a.none(),
             "processes"_a);
  module.def("gene_programs", &programs);
  module.def("top_genes", [](const Matrix& scores, Index program, Index count) {
    return top_genes(scores.dense<double>(), program, count);
  });
  module.def("check_program_tables",
             [](const Path& folder, const Doubles& weights, const std::vector<Index>& ranks,
                double threshold, bool has_scores) {
               check_tables(folder, to_vector(weights), {ranks, threshold, has_scores});
             });
  module.def("save_program_tables", &save_program_tables);
  module.def("save_program_scores", [](const Path& folder, const std::vector<Score>& rows) {
    std::vector<ProgramScore> scores;
    scores.reserve(rows.size());
    for (const auto& [k, silhouette, stability, error] : rows) {
      scores.push_back({k, silhouette, stability, error});
    }
    save_tables(scores, folder);
  });
}

}  // namespace cunmf::python
