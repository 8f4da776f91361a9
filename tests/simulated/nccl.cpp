// NCCL's collectives, in place only, between threads with a simulated GPU each. A rank reads its
// input once its stream has drained, and its output is written in stream order. As with a
// non-blocking communicator, nothing is on the stream until the caller has asked how the call went.
#include <nccl.h>

#include <barrier>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "machine.hpp"

using namespace simulated;

namespace {

enum class Kind { all_reduce, reduce_scatter, all_gather };

struct Call {
  Kind kind;
  std::size_t count;  // of the whole array
  ncclDataType_t type;

  bool operator==(const Call&) const = default;
};

struct Group {
  explicit Group(int ranks) : size(ranks), calls(ranks), inputs(ranks), meeting(ranks) {}

  int size;
  std::vector<Call> calls;
  std::vector<std::vector<char>> inputs;
  std::barrier<> meeting;
};

}  // namespace

struct ncclComm {
  std::shared_ptr<Group> group;
  int rank;
  std::function<ncclResult_t()> pending;
};

namespace {

ncclResult_t misuse(const char* what) {
  fault(what);
  return ncclInvalidUsage;
}

template <class T>
std::vector<char> combine(const Group& group, const Call& call, int rank) {
  std::vector<char> bytes(call.count * sizeof(T), char(poison));
  const std::size_t part = call.count / group.size;
  for (std::size_t i = 0; i < call.count; ++i) {
    if (call.kind == Kind::reduce_scatter && std::cmp_not_equal(i / part, rank)) continue;
    T sum = 0;
    for (int from = 0; from < group.size; ++from) {
      if (call.kind == Kind::all_gather && std::cmp_not_equal(i / part, from)) continue;
      sum += reinterpret_cast<const T*>(group.inputs[from].data())[i];
    }
    reinterpret_cast<T*>(bytes.data())[i] = sum;
  }
  return bytes;
}

// `own` is the rank's part of `whole`, or all of it for an all-reduce.
ncclResult_t collect(const Call& call, const void* whole, const void* own, ncclComm& communicator,
                     cudaStream_t stream) {
  Group& group = *communicator.group;
  const int rank = communicator.rank;
  const std::size_t bytes = call.count * (call.type == ncclDouble ? 8 : 4);
  auto* data = static_cast<char*>(const_cast<void*>(whole));
  const std::size_t offset = call.kind == Kind::all_reduce ? 0 : bytes / group.size * rank;
  if (own != data + offset) return misuse("a collective that is not in place");
  if (current_device() != rank || !is_device_memory(data, bytes)) {
    return misuse("a collective on memory that is not its GPU's");
  }
  group.calls[rank] = call;
  group.inputs[rank].resize(bytes);
  cudaMemcpyAsync(group.inputs[rank].data(), data, bytes, cudaMemcpyDefault, stream);
  cudaStreamSynchronize(stream);
  group.meeting.arrive_and_wait();
  const bool agreed = group.calls == std::vector<Call>(group.size, call);
  std::vector<char> result;
  if (agreed)
    result = (call.type == ncclDouble ? combine<double> : combine<float>)(group, call, rank);
  group.meeting.arrive_and_wait();
  if (!agreed) return misuse("ranks in different collectives");
  communicator.pending = [=] {
    const cudaError_t status = enqueue(stream, [=] {
      std::memcpy(data, result.data(), bytes);
      return true;
    });
    return status == cudaSuccess ? ncclSuccess : ncclInvalidUsage;
  };
  return ncclInProgress;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclSuccess ? "no error" : "invalid usage";
}

ncclResult_t ncclCommInitAll(ncclComm_t* communicators, int count, const int* devices) {
  if (devices != nullptr || count > device_count)
    return misuse("only rank i on GPU i is simulated");
  const auto group = std::make_shared<Group>(count);
  for (int rank = 0; rank < count; ++rank) communicators[rank] = new ncclComm{group, rank, {}};
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t communicator, int* count) {
  *count = communicator->group->size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t communicator, int* rank) {
  *rank = communicator->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommCuDevice(ncclComm_t communicator, int* device) {
  return ncclCommUserRank(communicator, device);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  *state = communicator->pending ? std::exchange(communicator->pending, {})() : ncclSuccess;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t /*operation*/, ncclComm_t communicator,
                           cudaStream_t stream) {
  return collect({Kind::all_reduce, count, type}, from, to, *communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, std::size_t part, ncclDataType_t type,
                               ncclRedOp_t /*operation*/, ncclComm_t communicator,
                               cudaStream_t stream) {
  const Call call{Kind::reduce_scatter, part * communicator->group->size, type};
  return collect(call, from, to, *communicator, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, std::size_t part, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  const Call call{Kind::all_gather, part * communicator->group->size, type};
  return collect(call, to, from, *communicator, stream);
}
