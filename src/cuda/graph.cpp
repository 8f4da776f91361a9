#include "cuda/graph.hpp"

namespace cunmf::gpu {
namespace {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

// Sends the context's work into a graph while it lives. It records on a stream of its own, since
// the caller's may be the legacy default stream, which cannot be captured.
class Recording {
 public:
  explicit Recording(Context& context) : context_(context), stream_(nullptr, cudaStreamDestroy) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
    stream_.reset(stream);
    // The relaxed mode leaves the caller's other threads free to allocate meanwhile.
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "recording a graph");
    callers_stream_ = context_.exchange_stream(stream);
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  ~Recording() {
    context_.exchange_stream(callers_stream_);
    if (!finished_) end();
  }

  // Null if the capture has failed.
  Owned<cudaGraph_t> end() {
    finished_ = true;
    cudaGraph_t graph = nullptr;
    const bool recorded = succeeded(cudaStreamEndCapture(stream_.get(), &graph));
    return {recorded ? graph : nullptr, cudaGraphDestroy};
  }

 private:
  Context& context_;
  Owned<cudaStream_t> stream_;
  cudaStream_t callers_stream_ = nullptr;
  bool finished_ = false;
};

Owned<cudaGraph_t> record(Context& context, const std::function<void()>& body) {
  Recording recording(context);
  body();
  return recording.end();
}

}  // namespace

Graph::Graph(Context& context, const std::function<void()>& body) {
  try {
    const Owned<cudaGraph_t> graph = record(context, body);
    if (!graph) return;
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph.get(), 0), "building a graph");
    executable_.reset(executable, cudaGraphExecDestroy);
    check(cudaGraphUpload(executable, context.stream()), "uploading a graph");
  } catch (const DeviceError&) {
    executable_.reset();  // a fault that is not the graph's own comes back at the first launch
  }
}

void Graph::launch(cudaStream_t stream) const {
  check(cudaGraphLaunch(executable_.get(), stream), "launching a graph");
}

}  // namespace cunmf::gpu
