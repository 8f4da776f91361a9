// The library's blocking calls, run without the GIL.
#include <utility>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cunmf/cunmf.hpp>

#include "python/arrays.hpp"
#include "python/pools.hpp"
#include "python/processes.hpp"

namespace cunmf::python {
namespace {

using namespace nb::literals;

Report fit(const Matrix& V, const Matrix& W, const Matrix& H, const Options& options,
           const Matrix* start_w, const Matrix* start_h, nb::handle on_progress,
           nb::handle processes) {
  return in_precision_of(V, [&]<class T>(T) {
    Start<T> start;
    if (start_w != nullptr) start.W = start_w->dense<T>();
    if (start_h != nullptr) start.H = start_h->dense<T>();
    return interruptible(options, on_progress, processes, [&](const Options& watched) {
      return fit_into(V.view<T>(), W.output<T>(), H.output<T>(), watched, start);
    });
  });
}

Report transform(const Matrix& V, const Matrix& H, const Matrix& W, const Options& options,
                 nb::handle on_progress, nb::handle processes) {
  return in_precision_of(V, [&]<class T>(T) {
    const DenseView<const T> components = H.dense<T>();
    return interruptible(options, on_progress, processes, [&](const Options& watched) {
      return transform_into(V.view<T>(), components, W.output<T>(), watched);
    });
  });
}

nb::dict canonical_form(const Matrix& W, const Matrix& H) {
  Canonical form = in_precision_of(H, [&]<class T>(T) {
    const nb::gil_scoped_release no_gil;
    return canonical(W.dense<T>(), H.dense<T>());
  });
  nb::dict fields;
  fields["weights"] = to_numpy(std::move(form.weights));
  fields["order"] = to_numpy(std::move(form.order));
  fields["column_profiles"] = to_numpy(std::move(form.column_profiles));
  fields["row_profiles"] = to_numpy(std::move(form.row_profiles));
  fields["row_proportions"] = to_numpy(std::move(form.row_proportions));
  fields["column_proportions"] = to_numpy(std::move(form.column_proportions));
  return fields;
}

nb::object row_proportions(const Matrix& W, const Matrix& H) {
  return to_numpy(in_precision_of(H, [&]<class T>(T) {
    return without_gil([&] { return proportions(W.dense<T>(), H.dense<T>()); });
  }));
}

nb::tuple pool(const Matrix& V, Index k, const Options& options, nb::handle on_progress,
               nb::handle processes) {
  ComponentPool made = in_precision_of(V, [&]<class T>(T) {
    return interruptible(options, on_progress, processes, [&](const Options& watched) {
      return pool_components(V.view<T>(), k, watched);
    });
  });
  return to_python(std::move(made));
}

nb::tuple agree(const Matrix& V, Index k, const Doubles& components, const Doubles& distances,
                const Doubles& losses, const Options& options, double outlier_threshold,
                nb::handle processes) {
  const PoolView pooled = pool_view(k, components, distances, losses);
  return in_precision_of(V, [&]<class T>(T) {
    Consensus<T> result =
        interruptible(options, nb::none(), processes, [&](const Options& watched) {
          return consensus(V.view<T>(), pooled, watched, outlier_threshold);
        });
    nb::dict fields;
    fields["stability"] = to_numpy(std::move(result.stability));
    fields["silhouette"] = result.silhouette;
    fields["clusters"] = to_numpy(std::move(result.clusters));
    return nb::make_tuple(to_numpy(std::move(result.W)), to_numpy(std::move(result.H)),
                          Report(static_cast<const Report&>(result)), fields);
  });
}

nb::tuple refit(const Matrix& V, const Matrix& W, const Options& options, nb::handle on_progress,
                nb::handle processes) {
  return in_precision_of(V, [&]<class T>(T) {
    Result<T> result = interruptible(options, on_progress, processes, [&](const Options& watched) {
      return refit_components(V.view<T>(), W.dense<T>(), watched);
    });
    return nb::make_tuple(to_numpy(std::move(result.H)),
                          Report(static_cast<const Report&>(result)));
  });
}

RankSurvey survey(const Matrix& V, const std::vector<Index>& ranks, const Options& options,
                  HoldOut method, nb::handle on_progress, nb::handle processes) {
  return in_precision_of(V, [&]<class T>(T) {
    return interruptible(options, on_progress, processes, [&](const Options& watched) {
      return select_rank(V.view<T>(), ranks, watched, method);
    });
  });
}

void bind_results(nb::module_& module) {
  nb::class_<Progress>(module, "Progress")
      .def_ro("iteration", &Progress::iteration)
      .def_ro("loss", &Progress::loss)
      .def_ro("fits_done", &Progress::fits_done)
      .def_ro("fits", &Progress::fits)
      .def_ro("fraction", &Progress::fraction);
  nb::enum_<HoldOut>(module, "HoldOut")
      .value("automatic", HoldOut::automatic)
      .value("thinning", HoldOut::thinning)
      .value("blocks", HoldOut::blocks);
  nb::class_<RankScore>(module, "RankScore")
      .def_ro("k", &RankScore::k)
      .def_ro("held_out", &RankScore::held_out)
      .def_ro("stability", &RankScore::stability)
      .def_ro("training_error", &RankScore::training_error)
      .def_ro("svd_error", &RankScore::svd_error);
  nb::class_<RankSurvey>(module, "RankSurvey")
      .def_ro("scores", &RankSurvey::scores)
      .def_ro("best", &RankSurvey::best)
      .def_ro("plateau_first", &RankSurvey::plateau_first)
      .def_ro("plateau_last", &RankSurvey::plateau_last)
      .def_ro("at_edge", &RankSurvey::at_edge)
      .def_ro("method", &RankSurvey::method)
      .def_ro("by_divergence", &RankSurvey::by_divergence)
      .def_ro("rule", &RankSurvey::rule)
      .def_ro("gpu_failure", &RankSurvey::gpu_failure);
}

}  // namespace

void bind_fits(nb::module_& module) {
  bind_results(module);
  module.attr("default_outlier_threshold") = default_outlier_threshold;
  const auto progress = "on_progress"_a.none();
  module.def("fit", &fit, "V"_a, "W"_a, "H"_a, "options"_a, "start_w"_a.none(), "start_h"_a.none(),
             progress, "processes"_a);
  module.def("transform", &transform, "V"_a, "H"_a, "W"_a, "options"_a, progress, "processes"_a);
  module.def("canonical", &canonical_form);
  module.def("proportions", &row_proportions);
  module.def("pool_components", &pool, "V"_a, "k"_a, "options"_a, progress, "processes"_a);
  module.def("consensus", &agree);
  module.def("refit_components", &refit, "V"_a, "W"_a, "options"_a, progress, "processes"_a);
  module.def("select_rank", &survey, "V"_a, "ranks"_a, "options"_a, "method"_a, progress,
             "processes"_a);
}

}  // namespace cunmf::python
