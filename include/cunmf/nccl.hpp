// Header-only, so that only a program that includes it needs NCCL and the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>

#include <cunmf/communicator.hpp>
#include <cunmf/error.hpp>

namespace cunmf {

/// Works on the caller's communicator, which must outlive this and be idle during a fit. Its GPU
/// must be the thread's current one, here and in every fit, and the one that the fit runs on.
class NcclCommunicator : public Communicator {
 public:
  explicit NcclCommunicator(ncclComm_t communicator) : communicator_(communicator) {
    check(ncclCommUserRank(communicator, &rank_));
    check(ncclCommCount(communicator, &size_));
    check(ncclCommCuDevice(communicator, &gpu_));
    check_gpu();
    // Now, so that a rank that runs out of memory can still tell the others.
    void* staging = nullptr;
    check(cudaMalloc(&staging, staging_bytes));
    staging_.reset(staging);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] Memory memory() const override { return Memory::device; }

  void sum(const Collective& values) override {
    if (values.memory == Memory::device) return sum_on_device(values.data, values.count, values);
    check_gpu();
    const std::size_t step = staging_bytes / values.value_bytes();
    for (std::size_t done = 0; done < values.count; done += step) {
      const std::size_t count = std::min(step, values.count - done);
      const std::size_t bytes = count * values.value_bytes();
      void* host = at(values, done);
      check(cudaMemcpyAsync(staging_.get(), host, bytes, cudaMemcpyDefault, values.stream));
      sum_on_device(staging_.get(), count, values);
      check(cudaMemcpyAsync(host, staging_.get(), bytes, cudaMemcpyDefault, values.stream));
      check(cudaStreamSynchronize(values.stream));
    }
  }

  void sum_own_part(const Collective& values) override {
    if (values.memory == Memory::host) return Communicator::sum_own_part(values);
    check(ncclReduceScatter(values.data, own_part(values), part_count(values), type(values),
                            ncclSum, communicator_, values.stream));
  }

  void share_parts(const Collective& values) override {
    if (values.memory == Memory::host) return Communicator::share_parts(values);
    check(ncclAllGather(own_part(values), values.data, part_count(values), type(values),
                        communicator_, values.stream));
  }

 private:
  static constexpr std::size_t staging_bytes = std::size_t{1} << 20U;

  static ncclDataType_t type(const Collective& values) {
    return values.is_double ? ncclDouble : ncclFloat;
  }

  static void* at(const Collective& values, std::size_t position) {
    return static_cast<char*>(values.data) + position * values.value_bytes();
  }

  [[nodiscard]] std::size_t part_count(const Collective& values) const {
    return values.count / static_cast<std::size_t>(size_);
  }

  [[nodiscard]] void* own_part(const Collective& values) const {
    return at(values, part_count(values) * static_cast<std::size_t>(rank_));
  }

  void sum_on_device(void* data, std::size_t count, const Collective& values) {
    check(ncclAllReduce(data, data, count, type(values), ncclSum, communicator_, values.stream));
  }

  // A fit makes its GPU current, and sums on the host before it first sums on the device. So a fit
  // on the wrong GPU is caught while the error can still reach every rank.
  void check_gpu() const {
    int current = 0;
    check(cudaGetDevice(&current));
    if (current == gpu_) return;
    throw InvalidOption("the NCCL communicator is on GPU " + std::to_string(gpu_) + ", but GPU " +
                        std::to_string(current) + " is in use; call cudaSetDevice(" +
                        std::to_string(gpu_) + ") and fit on that GPU");
  }

  // A non-blocking communicator may return before its work is on the stream.
  void check(ncclResult_t status) const {
    while (status == ncclInProgress) {
      const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &status);
      if (asked != ncclSuccess) status = asked;
    }
    if (status == ncclSuccess) return;
    throw DeviceError(std::string("NCCL failed: ") + ncclGetErrorString(status));
  }

  static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    throw DeviceError(std::string("CUDA failed while staging values for NCCL: ") +
                      cudaGetErrorString(status));
  }

  ncclComm_t communicator_;
  int rank_ = 0;
  int size_ = 1;
  int gpu_ = 0;
  std::unique_ptr<void, cudaError_t (*)(void*)> staging_{nullptr, cudaFree};
};

}  // namespace cunmf
