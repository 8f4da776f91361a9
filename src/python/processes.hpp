// Calls of the library from Python: without the GIL, open to Ctrl-C, and across the processes of a
// cunmf._processes.Processes, which carries out the exchanges so that no MPI is linked.
#pragma once

#include <functional>
#include <type_traits>

#include <nanobind/nanobind.h>

#include <cunmf/options.hpp>

#include "core/interruption.hpp"

namespace cunmf::python {

namespace nb = nanobind;

// Python's signal handlers run only when asked, so the progress callback asks. What they or
// `on_progress` raise cancels the call, and is raised once the library has wound down.
// Other processes wait in the library, so `call` must throw nothing before it enters.
void run_interruptibly(Options options, nb::handle on_progress, nb::handle processes,
                       const std::function<void(const Options&)>& call);

// The same for a call that returns something.
template <class Call>
auto interruptible(const Options& options, nb::handle on_progress, nb::handle processes,
                   const Call& call) {
  std::invoke_result_t<Call, Options> result;
  run_interruptibly(options, on_progress, processes,
                    [&](const Options& watched) { result = call(watched); });
  return result;
}

// Throws what a signal's handler raises.
inline void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// For a call that involves no other process.
template <class Call>
auto without_gil(const Call& call) {
  const Interruption interruption(check_signals);
  const nb::gil_scoped_release no_gil;
  return call();
}

}  // namespace cunmf::python
