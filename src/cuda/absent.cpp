// What takes the CUDA back end's place in a build without nvcc.
#include <cunmf/error.hpp>

#include "backends.hpp"

namespace cunmf {
namespace {

constexpr const char* reason = "this build of cunmf has no CUDA support: " CUNMF_WHY_NO_CUDA;

}  // namespace

template <class T>
std::unique_ptr<Backend<T>> make_cuda_backend(const Options& /*options*/,
                                              const void* /*device_data*/) {
  throw DeviceError(reason);
}

template std::unique_ptr<Backend<float>> make_cuda_backend(const Options&, const void*);
template std::unique_ptr<Backend<double>> make_cuda_backend(const Options&, const void*);

template <class T>
std::vector<std::unique_ptr<Backend<T>>> make_trial_backends(const Options& /*options*/) {
  throw DeviceError(reason);
}

template std::vector<std::unique_ptr<Backend<float>>> make_trial_backends(const Options&);
template std::vector<std::unique_ptr<Backend<double>>> make_trial_backends(const Options&);

void describe_gpus(SystemInfo& info) {
  info.no_gpu_reason = reason;
}

}  // namespace cunmf
