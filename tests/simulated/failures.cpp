#include "failures.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "machine.hpp"

namespace simulated {
namespace {

struct Broken {
  const void* kernel;
  Breakage breakage;
};

long calls = 0;
long failing_call = 0;
Failure failing_how = Failure::passing;
std::set<CUcontext> ended_contexts;
std::vector<KernelUse> kernels_used;
std::optional<Broken> broken;

// Indices and flags look like denormals, and are left alone.
bool run_inexactly(const Work& work) {
  const std::vector<std::span<char>> blocks = small_allocations();
  std::vector<std::vector<char>> before;
  before.reserve(blocks.size());
  for (const std::span<char> block : blocks) before.emplace_back(block.begin(), block.end());
  const bool sound = work();
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    for (std::size_t at = 0; at + sizeof(float) <= blocks[i].size(); at += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, &blocks[i][at], sizeof value);
      const bool is_changed = std::memcmp(&blocks[i][at], &before[i][at], sizeof value) != 0;
      if (!is_changed || !std::isnormal(value)) continue;
      value *= 1.1F;
      std::memcpy(&blocks[i][at], &value, sizeof value);
    }
  }
  return sound;
}

bool run_kernel(const void* kernel, const Work& work) {
  if (!broken || broken->kernel != kernel) return work();
  return broken->breakage == Breakage::inexact ? run_inexactly(work)
                                               : broken->breakage == Breakage::idle;
}

cudaError_t context_status() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return ended_contexts.contains(context) ? cudaErrorLaunchFailure : cudaSuccess;
}

}  // namespace

cudaError_t admit_call() {
  const auto held = lock();
  if (++calls != failing_call) return context_status();
  if (failing_how == Failure::passing) return cudaErrorUnknown;
  ended_contexts.insert(current_context());
  return cudaErrorLaunchFailure;
}

Work in_current_context(Work work) {
  return [context = current_context(), work = std::move(work)] {
    if (!ended_contexts.contains(context) && !work()) ended_contexts.insert(context);
    return !ended_contexts.contains(context);
  };
}

cudaError_t enqueue_kernel(const void* kernel, cudaStream_t stream, Work work) {
  const auto held = lock();
  const cudaError_t status =
      enqueue(stream, [kernel, work = std::move(work)] { return run_kernel(kernel, work); });
  if (status != cudaSuccess) return status;
  auto use = std::ranges::find(kernels_used, kernel, &KernelUse::kernel);
  if (use == kernels_used.end()) use = kernels_used.insert(use, {kernel, false});
  use->in_graph = use->in_graph || is_capturing(stream);
  return cudaSuccess;
}

void reset_contexts() {
  const auto held = lock();
  if (ended_contexts.empty()) return;
  finish_all_streams();  // which drops their work
  ended_contexts.clear();
}

long calls_made() {
  const auto held = lock();
  return calls;
}

FailingCall::FailingCall(long n, Failure failure) {
  const auto held = lock();
  failing_call = calls + n;
  failing_how = failure;
}

FailingCall::~FailingCall() {
  const auto held = lock();
  failing_call = 0;
  reset_contexts();
}

std::vector<KernelUse> take_kernels_used() {
  const auto held = lock();
  return std::exchange(kernels_used, {});
}

BrokenKernel::BrokenKernel(const void* kernel, Breakage breakage) {
  const auto held = lock();
  broken = {kernel, breakage};
}

BrokenKernel::~BrokenKernel() {
  const auto held = lock();
  finish_all_streams();
  broken.reset();
  reset_contexts();
}

}  // namespace simulated
