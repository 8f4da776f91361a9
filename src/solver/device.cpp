#include "solver/device.hpp"

#include <array>
#include <type_traits>

#include <cunmf/error.hpp>

#include "backends.hpp"

namespace cunmf {
namespace {

// Entries times components, below which the CPU finishes before a GPU has started up. This is an
// estimate: the crossover has not been measured on a GPU.
constexpr double least_gpu_work = 4e6;

const void* find_on_device(std::initializer_list<Place> places) {
  for (const Place& place : places) {
    if (place.data != nullptr && place.memory == Memory::device) return place.data;
  }
  return nullptr;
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
void on_device(Ranks& ranks, const MatrixView<T>& V, Index components, const Options& options,
               std::initializer_list<Place> others, const BackendUser<T>& use) {
  const void* device_data = V.memory == Memory::device ? Place(V).data : find_on_device(others);
  const bool automatic = options.device == Device::automatic;
  ranks.require_same("the device that they ask for",
                     std::array{static_cast<double>(options.device)});
  if (options.device == Device::cuda || (automatic && ranks.any(device_data != nullptr))) {
    ranks.guard([&] { use(make_cuda_backend<T>(options, device_data), {}); });
    return;
  }

  std::string reason;
  const double entries = V.is_sparse() ? static_cast<double>(V.stored)
                                       : static_cast<double>(V.rows) * static_cast<double>(V.cols);
  if (automatic && ranks.sum(entries * static_cast<double>(components)) < least_gpu_work) {
    reason = "the problem is too small to gain from a GPU";
  } else if (automatic) {
    std::unique_ptr<Backend<T>> gpu;
    try {
      ranks.guard([&] { gpu = make_cuda_backend<T>(options, nullptr); });
    } catch (const DeviceError& error) {
      reason = error.what();
    }
    try {
      if (reason.empty()) return ranks.guard([&] { use(std::move(gpu), {}); });
    } catch (const OutOfDeviceMemory& error) {
      reason = error.what();
    }
  }
  ranks.guard([&] {
    std::unique_ptr<Backend<T>> host = make_host_backend<T>(options);
    check_reachable(*host, {V});
    check_reachable(*host, others);
    use(std::move(host), reason);
  });
}

template void on_device(Ranks&, const MatrixView<float>&, Index, const Options&,
                        std::initializer_list<Place>, const BackendUser<float>&);
template void on_device(Ranks&, const MatrixView<double>&, Index, const Options&,
                        std::initializer_list<Place>, const BackendUser<double>&);

}  // namespace cunmf
