// The command's readers and result folders.
#include <cstdint>
#include <type_traits>
#include <utility>

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "io/names.hpp"
#include "io/read.hpp"
#include "io/result_folder.hpp"
#include "python/arrays.hpp"

namespace cunmf::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;

template <class Call>
auto without_gil(const Call& call) {
  const nb::gil_scoped_release no_gil;
  return call();
}

template <class T>
nb::object to_python(DenseMatrix<T> matrix) {
  return to_numpy(std::move(matrix));
}

template <class T>
nb::object to_python(SparseMatrix<T> matrix) {
  return nb::make_tuple(nb::make_tuple(matrix.rows, matrix.cols),
                        to_numpy(std::move(matrix.offsets)), to_numpy(std::move(matrix.indices)),
                        to_numpy(std::move(matrix.values)));
}

template <class T>
nb::tuple read_as(const Path& path, const io::ReadOptions& options) {
  io::Dataset<T> data = without_gil([&] { return io::read<T>(path, options); });
  const nb::object matrix =
      std::visit([](auto& owned) { return to_python(std::move(owned)); }, data.matrix);
  return nb::make_tuple(matrix, data.row_labels, data.column_labels, data.notes);
}

template <class T>
nb::dict to_python(io::Saved<T> saved) {
  nb::dict fields;
  fields["W"] = to_numpy(std::move(saved.result.W));
  fields["H"] = to_numpy(std::move(saved.result.H));
  fields["row_labels"] = saved.row_labels;
  fields["column_labels"] = saved.column_labels;
  fields["documents"] = io::name_of(saved.documents);
  fields["idf"] = saved.idf.empty() ? nb::none() : to_numpy(std::move(saved.idf));
  return fields;
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<io::ReadOptions>(module, "ReadOptions")
      .def(nb::init<bool, int, std::optional<bool>, std::optional<bool>, std::optional<char>,
                    std::optional<char>, Index>(),
           "allow_missing"_a, "threads"_a, "header"_a.none(), "row_names"_a.none(),
           "separator"_a.none(), "decimal"_a.none(), "skip_lines"_a);
  module.def("read", [](const Path& path, bool is_double, const io::ReadOptions& options) {
    return is_double ? read_as<double>(path, options) : read_as<float>(path, options);
  });
  module.def("read_labels", &io::read_labels);
  module.def("load", [](const Path& folder) {
    return std::visit([](auto saved) { return to_python(std::move(saved)); },
                      without_gil([&] { return io::load(folder); }));
  });
}

}  // namespace cunmf::python
