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

using namespace nb::literals;
using Path = std::filesystem::path;

template <class T>
nb::tuple read_as(const Path& path, const ReadOptions& options) {
  Dataset<T> data = without_gil([&] { return read<T>(path, options); });
  return nb::make_tuple(take_matrix(data), data.row_labels, data.column_labels, data.notes);
}

}  // namespace

void bind_reading(nb::module_& module) {
  nb::class_<ReadOptions>(module, "ReadOptions")
      .def(nb::init<bool, int, std::optional<bool>, std::optional<bool>, std::optional<char>,
                    std::optional<char>, Index, Path, Path>(),
           "allow_missing"_a, "threads"_a, "header"_a.none(), "row_names"_a.none(),
           "separator"_a.none(), "decimal"_a.none(), "skip_lines"_a, "row_labels"_a,
           "column_labels"_a);
  module.def("read", [](const Path& path, bool is_double, ReadOptions options) {
    options.spell = spell_as_keyword;
    return is_double ? read_as<double>(path, options) : read_as<float>(path, options);
  });
}

}  // namespace cunmf::python
