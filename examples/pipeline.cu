// Unmixes a stream of spectral frames. For each frame, our kernel writes V, cunmf solves for W
// against known spectra H, and our second kernel reads W. All of it is one CUDA graph on one
// stream, and the host waits only at the end.
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include <cuda_runtime.h>

#include <cunmf/cunmf.hpp>

namespace {

constexpr int pixels = 4096;
constexpr int bands = 64;
constexpr int materials = 4;
constexpr int frames = 10;
constexpr int block = 256;
constexpr int skipped = 77;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

template <class T>
std::shared_ptr<T> zeros_on_device(int count, cudaStream_t stream) {
  T* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(T)));
  std::shared_ptr<T> owned(data, cudaFree);
  check(cudaMemsetAsync(data, 0, count * sizeof(T), stream));
  return owned;
}

__host__ __device__ float spectrum(int material, int band) {
  const float offset = (static_cast<float>(band) - 8.0F - 16.0F * static_cast<float>(material)) / 8;
  return 1 / (1 + offset * offset);
}

__device__ int main_material(int pixel, int frame) {
  return (pixel / 64 + frame) % materials;
}

// Each pixel is mostly one material, and the scene moves from frame to frame.
__global__ void render(float* V, const int* frame) {
  const int entry = blockIdx.x * blockDim.x + threadIdx.x;
  const int most = main_material(entry / bands, *frame);
  const int band = entry % bands;
  V[entry] = 0.8F * spectrum(most, band) + 0.2F * spectrum((most + 1) % materials, band);
}

__global__ void count_recognised(const float* W, const int* frame, int* recognised) {
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  const float* amounts = W + pixel * materials;
  int largest = 0;
  for (int material = 1; material < materials; ++material) {
    if (amounts[material] > amounts[largest]) largest = material;
  }
  if (largest == main_material(pixel, *frame)) atomicAdd(recognised, 1);
}

__global__ void advance(int* frame) {
  ++*frame;
}

int recognise_frames(cudaStream_t stream) {
  const auto V = zeros_on_device<float>(pixels * bands, stream);
  const auto W = zeros_on_device<float>(pixels * materials, stream);
  const auto frame = zeros_on_device<int>(1, stream);
  const auto recognised = zeros_on_device<int>(1, stream);
  cunmf::DenseMatrix<float> H(materials, bands);
  for (int material = 0; material < materials; ++material) {
    for (int band = 0; band < bands; ++band) H(material, band) = spectrum(material, band);
  }

  // The plan takes its scale from the first frame, so that one is rendered before it is made.
  render<<<pixels * bands / block, block, 0, stream>>>(V.get(), frame.get());
  cunmf::Options options;
  options.stream = stream;
  options.fixed_components = materials;
  options.max_iterations = 100;
  cunmf::Plan<float> plan(cunmf::dense(V.get(), pixels, bands).on_device(), materials, options,
                          {{}, H.view()});

  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  render<<<pixels * bands / block, block, 0, stream>>>(V.get(), frame.get());
  plan.enqueue_values(V.get());
  plan.enqueue_transform();
  plan.enqueue_write(cunmf::dense(W.get(), pixels, materials).on_device());
  count_recognised<<<pixels / block, block, 0, stream>>>(W.get(), frame.get(), recognised.get());
  advance<<<1, 1, 0, stream>>>(frame.get());
  cudaGraph_t captured = nullptr;
  check(cudaStreamEndCapture(stream, &captured));
  const Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  cudaGraphExec_t instantiated = nullptr;
  check(cudaGraphInstantiate(&instantiated, graph.get()));
  const Owned<cudaGraphExec_t> one_frame(instantiated, cudaGraphExecDestroy);

  for (int i = 0; i < frames; ++i) check(cudaGraphLaunch(one_frame.get(), stream));

  int count = 0;
  check(cudaMemcpyAsync(&count, recognised.get(), sizeof(count), cudaMemcpyDeviceToHost, stream));
  std::printf("relative error of the last frame: %.1e\n", plan.report().relative_error);
  return count;  // report() has waited for the stream
}

}  // namespace

int main() try {
  if (const cunmf::SystemInfo system = cunmf::system_info(); system.gpus.empty()) {
    std::printf("skipped: %s\n", system.no_gpu_reason.c_str());
    return skipped;
  }
  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking));
  const Owned<cudaStream_t> stream(created, cudaStreamDestroy);
  const int count = recognise_frames(stream.get());
  std::printf("recognised %d of %d pixels\n", count, frames * pixels);
  return count == frames * pixels ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
