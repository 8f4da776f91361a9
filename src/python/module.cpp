// cunmf._core: errors, the allocator and the machine. cunmf/_core.pyi gives its types.
#include <bit>
#include <cstdint>
#include <exception>

#include <nanobind/stl/string.h>

#include <cunmf/cunmf.hpp>

#include "core/cores.hpp"
#include "core/process_group.hpp"
#include "python/allocator.hpp"
#include "python/arrays.hpp"

namespace cunmf::python {
namespace {

nb::object in_errors(const char* name) {
  return nb::module_::import_("cunmf._errors").attr(name);
}

void set_error(nb::handle type, const Error& error) {
  PyErr_Format(type.ptr(), "%s", error.what());  // unlike PyErr_SetString, it takes any bytes
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const CallerError& error) {
    set_error(nb::object(in_errors("SHARED_KINDS")[error.kind]), error);
  } catch (const WriteError& error) {
    set_error(in_errors("WriteError"), error);
  } catch (const InvalidOption& error) {
    set_error(in_errors("InvalidOption"), error);
  } catch (const InvalidInput& error) {
    set_error(in_errors("InvalidInput"), error);
  } catch (const OutOfMemory& error) {
    set_error(in_errors("OutOfMemory"), error);
  } catch (const OutOfDeviceMemory& error) {
    set_error(in_errors("OutOfDeviceMemory"), error);
  } catch (const DeviceError& error) {
    set_error(in_errors("DeviceError"), error);
  } catch (const Error& error) {
    set_error(in_errors("Error"), error);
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
  module.attr("missed_cuda") = CUNMF_MISSED_CUDA;
  module.def("system_info", &describe_system);
  module.def("unbind_thread", &cunmf::unbind_thread);
  bind_allocator(module);
  bind_fields(module);
  bind_arrays(module);
  bind_fits(module);
  bind_files(module);
  bind_journal(module);
  bind_models(module);
  bind_processes(module);
  bind_programs(module);
  bind_reading(module);
  bind_sklearn(module);
  bind_topics(module);
}
