// Options and reports as dictionaries, with the names and values that fit.json has.
#pragma once

#include <nanobind/nanobind.h>

#include <cunmf/model.hpp>

namespace cunmf::python {

namespace nb = nanobind;

// Fills in whatever the dictionary has, and leaves the rest.
void read_report(const nb::dict& fields, Report& report, Description& model);

}  // namespace cunmf::python
