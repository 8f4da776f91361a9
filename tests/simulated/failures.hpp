// Ways for a test to make the simulated device fail.
#pragma once

#include <vector>

namespace simulated {

// As in CUDA, a kernel's fault ends its context: queued work is dropped, and every later call there
// fails. This brings all contexts back, and so does take_faults().
void reset_contexts();

enum class Failure {
  passing,  // the one call fails
  sticky,   // and its context ends
};

// Of the runtime and of cuBLAS, since the process began.
long calls_made();

// While it lives, the n-th call from now fails, counting from 1. A call that frees or waits still
// does so. At its end the contexts are reset.
class FailingCall {
 public:
  FailingCall(long n, Failure failure);
  FailingCall(const FailingCall&) = delete;
  FailingCall& operator=(const FailingCall&) = delete;
  ~FailingCall();
};

// cuBLAS's products count as one kernel.
struct KernelUse {
  const void* kernel;
  bool in_graph;  // which is how to tell an iteration's kernels without their names
};

// In order of first use, since the last call.
std::vector<KernelUse> take_kernels_used();

enum class Breakage {
  idle,      // it does nothing
  inexact,   // each float that it changes comes out a tenth too large
  faulting,  // it ends its context
};

// While it lives, launches of this kernel are broken. At its end the contexts are reset.
class BrokenKernel {
 public:
  BrokenKernel(const void* kernel, Breakage breakage);
  BrokenKernel(const BrokenKernel&) = delete;
  BrokenKernel& operator=(const BrokenKernel&) = delete;
  ~BrokenKernel();
};

}  // namespace simulated
