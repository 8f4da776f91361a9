// The readers.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cunmf/io.hpp>

#include "python/arrays.hpp"
#include "python/processes.hpp"
#include "python/spelling.hpp"

namespace cunmf::python {
namespace {

using Path = std::filesystem::path;

template <class T>
nb::tuple read_as(const Path& path, const ReadOptions& options) {
  Dataset<T> data = without_gil([&] { return read<T>(path, options); });
  return nb::make_tuple(take_matrix(data), data.row_labels, data.column_labels, data.notes);
}

}  // namespace

void bind_reading(nb::module_& module) {
  nb::class_<ReadOptions>(module, "ReadOptions")
      .def(nb::init<>())
      .def_rw("allow_missing", &ReadOptions::allow_missing)
      .def_rw("threads", &ReadOptions::threads)
      .def_rw("header", &ReadOptions::header)
      .def_rw("row_names", &ReadOptions::row_names)
      .def_rw("separator", &ReadOptions::separator)
      .def_rw("decimal", &ReadOptions::decimal)
      .def_rw("skip_lines", &ReadOptions::skip_lines)
      .def_rw("row_labels", &ReadOptions::row_labels)
      .def_rw("column_labels", &ReadOptions::column_labels)
      .def_rw("layer", &ReadOptions::layer)
      .def_rw("long_form", &ReadOptions::long_form)
      .def_rw("drop", &ReadOptions::drop)
      .def_rw("keep", &ReadOptions::keep)
      .def_rw("encoding", &ReadOptions::encoding);
  module.def("read", [](const Path& path, bool is_double, ReadOptions options) {
    options.spell = spell_as_keyword;
    options.check_interrupt = [] { Interruption::current()->look(); };  // that of without_gil
    return is_double ? read_as<double>(path, options) : read_as<float>(path, options);
  });
}

}  // namespace cunmf::python
