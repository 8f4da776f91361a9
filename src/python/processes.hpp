// The library's exchanges, carried out by a cunmf._processes.Processes, so that no MPI is linked.
#pragma once

#include <algorithm>
#include <cstddef>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cunmf/communicator.hpp>

namespace cunmf::python {

namespace nb = nanobind;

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

}  // namespace cunmf::python
