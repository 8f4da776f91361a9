// Chooses a back end.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>

#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

#include "backend.hpp"
#include "core/process_group.hpp"
#include "solver/cost.hpp"

namespace cunmf {

// One of a call's arrays, and where it lives.
struct Place {
  const void* data;
  Memory memory;

  template <class T>
  Place(const DenseView<T>& view) : data(view.data), memory(view.memory) {}
  template <class T>
  Place(const MatrixView<T>& view)
      : data(view.is_sparse() ? view.offsets.data : view.values), memory(view.memory) {}
};

// Why Device::automatic chose the CPU. Both are empty if it did not.
struct WhyCpu {
  std::string reason;
  std::string gpu_failure;

  void tell(Report& report) const {
    report.device_reason = reason;
    report.gpu_failure = gpu_failure;
  }
};

template <class T>
using BackendUser = std::function<void(std::unique_ptr<Backend<T>> backend, const WhyCpu& why)>;

// Calls `use` with the back end that the options ask for. Under Device::automatic, if that is a
// GPU on which `use` throws DeviceError, and no array is on it, calls `use` again with the CPU.
// All processes choose alike, and share any error.
template <class T>
void on_device(ProcessGroup& processes, const MatrixView<T>& V, const Job& job,
               const Options& options, std::initializer_list<Place> others,
               const BackendUser<T>& use);

// Refuses an array that the back end cannot reach.
void check_reachable(const Executor& executor, std::initializer_list<Place> places);

}  // namespace cunmf
