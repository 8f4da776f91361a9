#include "python/processes.hpp"

#include <algorithm>
#include <cstddef>
#include <exception>

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <cunmf/communicator.hpp>

#include "core/process_group.hpp"
#include "python/arrays.hpp"

namespace cunmf::python {
namespace {

// Made with the GIL, and used without.
class PythonCommunicator : public Communicator {
 public:
  explicit PythonCommunicator(nb::handle processes)
      : processes_(processes),
        rank_(nb::cast<int>(processes.attr("rank"))),
        size_(nb::cast<int>(processes.attr("size"))) {}

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void sum(const Collective& values) override {
    Collective piece = values;
    for (std::size_t done = 0; done < values.count; done += most_values) {
      piece.data = static_cast<char*>(values.data) + done * values.value_bytes();
      piece.count = std::min(most_values, values.count - done);
      call("sum", piece);
    }
  }

  void sum_own_part(const Collective& values) override {
    if (values.count > most_values) return Communicator::sum_own_part(values);
    call("sum_own_part", values);
  }

  void share_parts(const Collective& values) override {
    if (values.count > most_values) return Communicator::share_parts(values);
    call("share_parts", values);
  }

 private:
  static constexpr std::size_t most_values = std::size_t{1} << 30U;  // MPI counts in an int

  void call(const char* method, const Collective& values) const {
    const nb::gil_scoped_acquire gil;
    nb::ndarray<nb::numpy> view(values.data, {values.count}, nb::handle(), {},
                                values.is_double ? nb::dtype<double>() : nb::dtype<float>());
    processes_.attr(method)(view.cast(nb::rv_policy::reference));
  }

  nb::handle processes_;
  int rank_;
  int size_;
};

// Between its calls of the library, Python keeps to the library's way of sharing a failure.
nb::object gather(nb::handle processes, const Doubles& own) {
  PythonCommunicator communicator(processes);
  return to_numpy(ProcessGroup({.communicator = &communicator}).gather(to_vector(own)));
}

void share_failure(nb::handle processes, int kind, const std::string& message) {
  PythonCommunicator communicator(processes);
  try {
    ProcessGroup({.communicator = &communicator}).guard([&] { throw CallerError(message, kind); });
  } catch (const CallerError&) {  // NOLINT(bugprone-empty-catch): this process raises its own
  }
}

}  // namespace

void run_interruptibly(Options options, nb::handle on_progress, nb::handle processes,
                       const std::function<void(const Options&)>& call) {
  PythonCommunicator communicator(processes);
  if (communicator.size() > 1) options.communicator = &communicator;
  std::exception_ptr raised;
  options.progress = [&](const Progress& progress) {
    const nb::gil_scoped_acquire gil;
    if (raised) return false;
    try {
      check_signals();
      processes.attr("raise_if_signalled")();
      if (!on_progress.is_none()) on_progress(Progress(progress));
    } catch (...) {
      raised = std::current_exception();
    }
    return !raised;
  };
  processes.attr("checkpoint")("entering the library");
  try {
    if (options.communicator == nullptr) {
      without_gil([&] { call(options); });
    } else {
      const nb::gil_scoped_release no_gil;
      call(options);
    }
    if (!raised) {
      processes.attr("checkpoint")("leaving the library");  // another may have cancelled the call
      return;
    }
  } catch (...) {
    if (!raised) throw;
  }
  std::rethrow_exception(raised);
}

void bind_processes(nb::module_& module) {
  module.def("gather", &gather);
  module.def("share_failure", &share_failure);
}

}  // namespace cunmf::python
