// The back ends that there are. Each is defined in its own folder.
#pragma once

#include <memory>
#include <vector>

#include <cunmf/options.hpp>
#include <cunmf/system.hpp>

#include "backend.hpp"

namespace cunmf {

std::unique_ptr<Backend<double>> make_reference_backend(const Options& options);

template <class T>
std::unique_ptr<Backend<T>> make_cpu_backend(const Options& options);

// The most that the CPU back end would use.
int cpu_threads(const Options& options);

// Sets `instruction_set` and `threads`.
void describe_cpu(SystemInfo& info);

// `device_data` points into V where that is in device memory, and is otherwise null. Throws
// DeviceError, with the reason, where there is no usable GPU.
template <class T>
std::unique_ptr<Backend<T>> make_cuda_backend(const Options& options, const void* device_data);

// For the first-use check: back ends that between them take a small matrix down every path.
template <class T>
std::vector<std::unique_ptr<Backend<T>>> make_trial_backends(const Options& options);

// Sets `gpus`, or `no_gpu_reason`.
void describe_gpus(SystemInfo& info);

}  // namespace cunmf
