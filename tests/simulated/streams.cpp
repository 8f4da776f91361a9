// Streams, capture and graphs. No stream orders itself against another.
#include <thrust/system_error.h>

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "machine.hpp"

using namespace simulated;

struct CUgraph_st {
  std::deque<Work> nodes;
  bool invalidated = false;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

struct CUstream_st {
  int device = 0;
  std::deque<Work> queue;
  std::optional<CUgraph_st> capture;
};

struct CUevent_st {
  CUcontext context;
  CUstream_st* stream = nullptr;
  std::shared_ptr<bool> pending = std::make_shared<bool>(false);
};

namespace {

struct Streams {
  CUstream_st legacy[device_count];
  std::set<CUstream_st*> made;
};

Streams& streams() {
  static auto* const all = new Streams;  // work may be queued until the process ends
  return *all;
}

CUstream_st& resolve(cudaStream_t stream) {
  return stream != nullptr ? *stream : streams().legacy[current_device()];
}

// Work after a fault still runs, since some of it frees memory.
bool run(const std::deque<Work>& queue) {
  bool sound = true;
  for (const Work& work : queue) sound = work() && sound;
  return sound;
}

cudaError_t finish(CUstream_st& stream) {
  if (stream.queue.empty()) return cudaSuccess;
  const DeviceAccess access;
  return run(std::exchange(stream.queue, {})) ? cudaSuccess : cudaErrorLaunchFailure;
}

// For a call that does its work even when it is to fail.
cudaError_t after(cudaError_t own) {
  const cudaError_t admitted = admit_call();
  return own != cudaSuccess ? own : admitted;
}

}  // namespace

namespace simulated {

cudaError_t enqueue(cudaStream_t stream, Work work) {
  const auto held = lock();
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  return enqueue_always(stream, in_current_context(std::move(work)));
}

cudaError_t enqueue_always(cudaStream_t stream, Work work) {
  const auto held = lock();
  if (stream != nullptr && !streams().made.contains(stream)) return fault("an unknown stream");
  if (stream != nullptr && stream->device != current_device()) {
    return fault("work on a stream whose GPU is not current");
  }
  CUstream_st& target = resolve(stream);
  if (target.capture && target.capture->invalidated) return cudaErrorStreamCaptureInvalidated;
  (target.capture ? target.capture->nodes : target.queue).push_back(std::move(work));
  return cudaSuccess;
}

bool is_capturing(cudaStream_t stream) {
  const auto held = lock();
  return resolve(stream).capture.has_value();
}

void finish_all_streams() {
  ++running_counts().waits;
  for (CUstream_st& stream : streams().legacy) finish(stream);
  for (CUstream_st* stream : streams().made) finish(*stream);
}

std::shared_ptr<void> act_as_device(cudaStream_t stream) {
  if (const cudaError_t status = cudaStreamSynchronize(stream); status != cudaSuccess) {
    throw thrust::system_error(status, thrust::generic_category(), cudaGetErrorString(status));
  }
  return std::make_shared<DeviceAccess>();
}

}  // namespace simulated

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  if (flags != cudaStreamNonBlocking) return fault("only non-blocking streams are simulated");
  const auto held = lock();
  *stream = new CUstream_st{current_device()};
  streams().made.insert(*stream);
  ++running_counts().handles;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  if (streams().made.erase(stream) == 0) return fault("an unknown stream");
  --running_counts().handles;
  return after(finish(*std::unique_ptr<CUstream_st>(stream)));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto held = lock();
  if (is_capturing(stream)) return fault("a wait on a captured stream");
  ++running_counts().waits;
  return after(finish(resolve(stream)));
}

// In any thread and any capture mode, this ends the captures that are under way.
cudaError_t cudaDeviceSynchronize() {
  const auto held = lock();
  cudaError_t status = cudaSuccess;
  for (CUstream_st* stream : streams().made) {
    if (!stream->capture || stream->device != current_device()) continue;
    stream->capture->invalidated = true;
    status = cudaErrorStreamCaptureUnsupported;
  }
  if (status == cudaSuccess) finish_all_streams();
  return after(status);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void*), void* argument) {
  return enqueue(stream, [=] {
    function(argument);
    return true;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  *event = new CUevent_st{current_context()};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  if (event->context != current_context()) return fault("an event of another context");
  if (is_capturing(stream)) return fault("events in a captured stream are not simulated");
  auto pending = std::make_shared<bool>(true);
  const cudaError_t status =
      enqueue_always(stream, [pending] { return std::exchange(*pending, false); });
  if (status == cudaSuccess) *event = {event->context, &resolve(stream), std::move(pending)};
  return status;
}

// The stream runs as far as the event, and no further.
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto held = lock();
  if (!*event->pending) return admit_call();
  ++running_counts().waits;
  const DeviceAccess access;
  bool sound = true;
  while (*event->pending) {
    const Work work = std::move(event->stream->queue.front());
    event->stream->queue.pop_front();
    sound = work() && sound;
  }
  return sound ? admit_call() : cudaErrorLaunchFailure;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  if (stream == nullptr) return fault("a capture of the legacy default stream");
  if (stream->capture) return fault("a capture of a stream that is being captured");
  stream->capture.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto held = lock();
  if (!is_capturing(stream)) return fault("an end of a capture that never began");
  const CUgraph_st captured = *std::exchange(stream->capture, std::nullopt);
  const cudaError_t status =
      after(captured.invalidated ? cudaErrorStreamCaptureInvalidated : cudaSuccess);
  *graph = status == cudaSuccess ? new CUgraph_st(captured) : nullptr;
  running_counts().handles += status == cudaSuccess ? 1 : 0;
  return status;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = is_capturing(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return admit_call();
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const auto held = lock();
  delete graph;
  --running_counts().handles;
  return admit_call();
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  const auto held = lock();
  ++running_counts().allocations;
  ++running_counts().handles;
  *executable = new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph)};
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t /*executable*/, cudaStream_t stream) {
  if (const cudaError_t status = admit_call(); status != cudaSuccess) return status;
  return is_capturing(stream) ? fault("a graph upload in a captured stream") : cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto held = lock();
  if (is_capturing(stream)) return fault("a graph launch in a captured stream");
  ++running_counts().graph_launches;
  return enqueue(stream, [graph = executable->graph] { return run(graph->nodes); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  const auto held = lock();
  delete executable;
  --running_counts().handles;
  return admit_call();
}
