// A pool of components, as Python holds it: in arrays.
#pragma once

#include <utility>

#include <nanobind/stl/string.h>

#include <cunmf/survey.hpp>

#include "python/arrays.hpp"

namespace cunmf::python {

inline nb::tuple to_python(ComponentPool pool) {
  return nb::make_tuple(to_numpy(std::move(pool.components)), to_numpy(std::move(pool.distances)),
                        to_numpy(std::move(pool.losses)), pool.gpu_failure);
}

inline PoolView pool_view(Index k, const Doubles& components, const Doubles& distances,
                          const Doubles& losses) {
  if (components.ndim() != 2) throw InvalidInput("components must be a matrix");
  PoolView pool;
  pool.k = k;
  pool.components = dense(components.data(), static_cast<Index>(components.shape(0)),
                          static_cast<Index>(components.shape(1)));
  pool.distances = to_vector(distances);
  pool.losses = to_vector(losses);
  return pool;
}

}  // namespace cunmf::python
