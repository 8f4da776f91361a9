// cunmf._core: options, errors and the machine. cunmf/_core.pyi gives its types.
#include <bit>
#include <cstdint>
#include <exception>

#include <nanobind/stl/string.h>

#include <cunmf/cunmf.hpp>

#include "python/allocator.hpp"
#include "python/arrays.hpp"

namespace cunmf::python {
namespace {

void set_error(const char* name, const Error& error) {
  const nb::object type = nb::module_::import_("cunmf._errors").attr(name);
  PyErr_Format(type.ptr(), "%s", error.what());  // unlike PyErr_SetString, it takes any bytes
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InvalidOption& error) {
    set_error("InvalidOption", error);
  } catch (const InvalidInput& error) {
    set_error("InvalidInput", error);
  } catch (const OutOfDeviceMemory& error) {
    set_error("OutOfDeviceMemory", error);
  } catch (const DeviceError& error) {
    set_error("DeviceError", error);
  } catch (const Error& error) {
    set_error("Error", error);
  }
}

// Its methods are called as the library calls them, so that they can be tested without a GPU.
void bind_allocator(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> no_gil;
  nb::class_<PythonAllocator>(module, "Allocator")
      .def(nb::init<nb::object>())
      .def(
          "allocate",
          [](PythonAllocator& self, std::size_t bytes) {
            return std::bit_cast<std::uintptr_t>(self.allocate(bytes, nullptr));
          },
          no_gil)
      .def(
          "deallocate",
          [](PythonAllocator& self, std::uintptr_t address, std::size_t bytes) {
            self.deallocate(std::bit_cast<void*>(address), bytes, nullptr);
          },
          no_gil)
      .def("idle_bytes", &PythonAllocator::idle_bytes, no_gil);
}

void bind_options(nb::module_& module) {
  nb::enum_<Solver>(module, "Solver")
      .value("automatic", Solver::automatic)
      .value("mu", Solver::mu)
      .value("cd", Solver::cd);
  nb::enum_<Init>(module, "Init")
      .value("automatic", Init::automatic)
      .value("random", Init::random)
      .value("nndsvd", Init::nndsvd)
      .value("nndsvda", Init::nndsvda)
      .value("nndsvdar", Init::nndsvdar);
  nb::enum_<Device>(module, "Device")
      .value("automatic", Device::automatic)
      .value("cpu", Device::cpu)
      .value("cuda", Device::cuda)
      .value("reference", Device::reference);
  nb::enum_<Missing>(module, "Missing")
      .value("error", Missing::error)
      .value("ignore", Missing::ignore)
      .value("ignore_absent", Missing::ignore_absent);
  nb::class_<Options>(module, "Options")
      // W goes first, as in scikit-learn.
      .def("__init__", [](Options* self) { new (self) Options{.order = Order::w_first}; })
      .def_rw("solver", &Options::solver)
      .def_rw("beta", &Options::beta)
      .def_rw("init", &Options::init)
      .def_rw("max_iterations", &Options::max_iterations)
      .def_rw("tolerance", &Options::tolerance)
      .def_rw("seed", &Options::seed)
      .def_rw("restarts", &Options::restarts)
      .def_rw("alpha_w", &Options::alpha_w)
      .def_rw("alpha_h", &Options::alpha_h)
      .def_rw("l1_ratio", &Options::l1_ratio)
      .def_rw("missing", &Options::missing)
      .def_rw("fixed_components", &Options::fixed_components)
      .def_rw("svd_error", &Options::svd_error)
      .def_rw("device", &Options::device)
      .def_rw("gpu", &Options::gpu)
      .def_rw("threads", &Options::threads)
      .def_rw("allow_tf32", &Options::allow_tf32)
      .def(
          "use_allocator",
          [](Options& self, PythonAllocator& allocator) { self.allocator = &allocator; },
          nb::keep_alive<1, 2>())
      .def_prop_rw(
          "stream", [](const Options& self) { return std::bit_cast<std::uintptr_t>(self.stream); },
          [](Options& self, std::uintptr_t stream) {
            self.stream = std::bit_cast<Stream>(stream);
          });
}

nb::dict describe_system() {
  const SystemInfo info = system_info();
  nb::list gpus;
  for (const GpuInfo& gpu : info.gpus) {
    gpus.append(nb::make_tuple(gpu.name, gpu.compute_capability, gpu.memory_bytes));
  }
  nb::dict fields;
  fields["version"] = info.version;
  fields["instruction_set"] = info.instruction_set;
  fields["threads"] = info.threads;
  fields["gpus"] = gpus;
  fields["no_gpu_reason"] = info.no_gpu_reason;
  return fields;
}

}  // namespace
}  // namespace cunmf::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace cunmf::python;
  nb::register_exception_translator(translate);
  module.attr("version") = CUNMF_PYTHON_VERSION;
  module.def("system_info", &describe_system);
  bind_allocator(module);
  bind_options(module);
  bind_arrays(module);
  bind_fits(module);
  bind_files(module);
}
