#include "python/fields.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "core/option_table.hpp"
#include "io/names.hpp"
#include "io/report_fields.hpp"
#include "python/allocator.hpp"
#include "python/arrays.hpp"

namespace cunmf::python {
namespace {

template <class Value>
nb::object to_python(const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return nb::cast(io::name_of(value));
  } else if constexpr (std::is_same_v<Value, std::vector<double>>) {
    return to_numpy(value);
  } else if constexpr (std::is_same_v<Value, Prior>) {
    if (value.empty()) return nb::none();
    nb::dict lists;
    io::prior_fields(value,
                     [&](const char* name, const auto& list) { lists[name] = to_python(list); });
    return lists;
  } else {
    return nb::cast(value);
  }
}

template <class Value>
void from_python(const char* name, nb::handle given, Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    std::string_view text;
    const auto named = nb::try_cast(given, text) ? io::from_name<Value>(text) : std::nullopt;
    value = named.value_or(value);
    if (named) return;
  } else if constexpr (std::is_same_v<Value, std::vector<double>>) {
    for (const nb::handle item : given) from_python(name, item, value.emplace_back());
    return;
  } else if constexpr (std::is_same_v<Value, Prior>) {
    if (given.is_none()) return;
    if (nb::dict lists; nb::try_cast(given, lists)) {
      io::prior_fields(value, [&](const char* key, auto& list) {
        if (lists.contains(key)) from_python(name, lists[key], list);
      });
      if (!value.empty()) return;
    }
  } else {
    if (nb::try_cast(given, value)) return;
    if constexpr (std::is_same_v<Value, double>) {
      value = std::numeric_limits<double>::quiet_NaN();  // which JSON writes as null
      if (given.is_none()) return;
    }
  }
  throw InvalidOption(std::string(name) + " cannot be " + nb::repr(given).c_str());
}

struct Take {
  const nb::dict& fields;

  template <class Value>
  void operator()(const char* name, Value& value) const {
    if (fields.contains(name)) from_python(name, fields[name], value);
  }
};

Options options_from(const nb::dict& fields) {
  Options options;
  for_each_option(
      [&](const OptionField& field, auto member) { Take{fields}(field.name, options.*member); });
  return options;
}

nb::dict to_dict(const Options& options) {
  nb::dict fields;
  for_each_option([&](const OptionField& field, auto member) {
    fields[field.name] = to_python(options.*member);
  });
  return fields;
}

nb::dict report_to_dict(const Report& report, const Options& options) {
  nb::dict fields;
  const auto put = [&](const char* name, const auto& value) { fields[name] = to_python(value); };
  io::report_fields(report, put);
  if (io::has_prior(report)) io::learnt_fields(report, put);
  if (report.svd_relative_error) fields["svd_relative_error"] = *report.svd_relative_error;
  fields["options"] = to_dict(options);
  return fields;
}

// Each is (keyword, name, choices, least, most).
nb::list keyword_fields() {
  nb::list fields;
  for_each_option([&]<class Value>(const OptionField& field, Value Options::*) {
    nb::list choices;
    if constexpr (std::is_enum_v<Value>) {
      for (const auto& choice : io::names_of(Value{})) choices.append(choice.first);
    }
    const auto bound = [](Index limit) {
      return std::abs(limit) == unbounded ? limit * HUGE_VAL : static_cast<double>(limit);
    };
    if (*field.keyword == '\0') return;
    fields.append(
        nb::make_tuple(field.keyword, field.name, choices, bound(field.least), bound(field.most)));
  });
  return fields;
}

void trace_into(Options& options, nb::handle steps) {
  options.trace = [steps](const TraceStep& step) {
    const nb::gil_scoped_acquire gil;
    nb::dict fields;
    fields["iteration"] = step.iteration;
    fields["factor"] = std::string(1, step.factor);
    fields["numerator"] = to_numpy(step.numerator);
    fields["denominator"] = to_numpy(step.denominator);
    fields["value"] = to_numpy(step.value);
    fields["loss"] = step.loss;
    steps.attr("append")(fields);
  };
}

void bind_options(nb::module_& module) {
  nb::class_<Options> options(module, "Options");
  for_each_option([&](const OptionField& field, auto member) {
    options.def_prop_rw(
        field.name, [member](const Options& self) { return to_python(self.*member); },
        [member, name = field.name](Options& self, nb::handle value) {
          from_python(name, value, self.*member);
        });
  });
  // W goes first, as in scikit-learn.
  options.def("__init__", [](Options* self) { new (self) Options{.order = Order::w_first}; })
      .def_static("from_dict", &options_from)
      .def("to_dict", &to_dict)
      .def("transposed", &transposed)
      .def("after_consensus", &after_consensus, nb::keep_alive<0, 1>())
      .def("choose_what_is_implied", &choose_what_is_implied)
      .def("trace_into", &trace_into, nb::keep_alive<1, 2>())
      .def(
          "use_allocator",
          [](Options& self, PythonAllocator& allocator) { self.allocator = &allocator; },
          nb::keep_alive<1, 2>())
      .def_prop_rw(
          "stream", [](const Options& self) { return std::bit_cast<std::uintptr_t>(self.stream); },
          [](Options& self, std::uintptr_t stream) {
            self.stream = std::bit_cast<Stream>(stream);
          });
  module.def("keyword_fields", &keyword_fields);
}

}  // namespace

void read_report(const nb::dict& fields, Report& report, Description& model) {
  const Take take{fields};
  io::report_fields(report, take);
  io::learnt_fields(report, take);
  take("svd_relative_error", report.svd_relative_error);
  take("command", model.command);
  take("input", model.input);
  take("stability", model.stability);
  take("gene_weights", model.gene_weights);
  take("outlier_threshold", model.outlier_threshold);
  if (fields.contains("options")) model.options = options_from(nb::dict(fields["options"]));
}

void bind_fields(nb::module_& module) {
  bind_options(module);
  nb::class_<Report>(module, "Report")
      .def_ro("loss", &Report::loss)
      .def_ro("iterations", &Report::iterations)
      .def_ro("dead_components", &Report::dead_components)
      .def_ro("gpu_failure", &Report::gpu_failure)
      .def_prop_ro("stop_reason", [](const Report& r) { return io::name_of(r.stop_reason); })
      .def("to_dict", &report_to_dict);
}

}  // namespace cunmf::python
