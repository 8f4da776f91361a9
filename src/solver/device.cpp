#include "solver/device.hpp"

#include <array>
#include <optional>
#include <type_traits>

#include <cunmf/error.hpp>

#include "backends.hpp"
#include "solver/device_choice.hpp"

namespace cunmf {
namespace {

const void* find_on_device(std::initializer_list<Place> places) {
  for (const Place& place : places) {
    if (place.data != nullptr && place.memory == Memory::device) return place.data;
  }
  return nullptr;
}

template <class T>
std::unique_ptr<Backend<T>> start_gpu(const Options& options, const void* device_data) {
  std::unique_ptr<Backend<T>> gpu = make_cuda_backend<T>(options, device_data);
  note_gpu_started(gpu->name());
  return gpu;
}

// Nothing, if the GPU has done the work.
template <class T>
std::optional<WhyCpu> try_gpu(ProcessGroup& processes, const Job& job, const Options& options,
                              const BackendUser<T>& use) {
  if (!gpu_should_be_sooner(processes, job, options)) {
    return WhyCpu{"the problem is too small to gain from a GPU"};
  }
  std::unique_ptr<Backend<T>> gpu;
  try {
    processes.guard([&] { gpu = start_gpu<T>(options, nullptr); });
  } catch (const DeviceError& error) {
    return WhyCpu{error.what()};
  }
  try {
    processes.guard([&] { use(std::move(gpu), {}); });
  } catch (const DeviceError& error) {
    return WhyCpu{error.what(), error.what()};
  }
  return {};
}

template <class T>
std::unique_ptr<Backend<T>> make_host_backend(const Options& options) {
  if (options.device != Device::reference) return make_cpu_backend<T>(options);
  if constexpr (std::is_same_v<T, double>) {
    return make_reference_backend(options);
  } else {
    throw InvalidOption("the reference device works in float64 only");
  }
}

}  // namespace

void check_reachable(const Executor& executor, std::initializer_list<Place> places) {
  if (executor.memory() == Memory::host && find_on_device(places) != nullptr) {
    throw InvalidOption("an array is in device memory, which the " + executor.name() +
                        " device cannot read; use cuda, or copy it to the host");
  }
}

template <class T>
void on_device(ProcessGroup& processes, const MatrixView<T>& V, const Job& job,
               const Options& options, std::initializer_list<Place> others,
               const BackendUser<T>& use) {
  const void* device_data = V.memory == Memory::device ? Place(V).data : find_on_device(others);
  const bool automatic = options.device == Device::automatic;
  processes.require_same("the device that they ask for",
                         std::array{static_cast<double>(options.device)});
  if (options.device == Device::cuda || (automatic && processes.any(device_data != nullptr))) {
    processes.guard([&] { use(start_gpu<T>(options, device_data), {}); });
    return;
  }

  const std::optional<WhyCpu> why = automatic ? try_gpu<T>(processes, job, options, use) : WhyCpu{};
  if (!why) return;
  processes.guard([&] {
    std::unique_ptr<Backend<T>> host = make_host_backend<T>(options);
    check_reachable(*host, {V});
    check_reachable(*host, others);
    use(std::move(host), *why);
  });
}

template void on_device(ProcessGroup&, const MatrixView<float>&, const Job&, const Options&,
                        std::initializer_list<Place>, const BackendUser<float>&);
template void on_device(ProcessGroup&, const MatrixView<double>&, const Job&, const Options&,
                        std::initializer_list<Place>, const BackendUser<double>&);

}  // namespace cunmf
