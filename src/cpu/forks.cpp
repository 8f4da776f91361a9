#include "cpu/forks.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <atomic>

#include "core/platform.hpp"

namespace cunmf::cpu {
namespace {

using Pause = int (*)(int kind);

// The runtime that serves us may be another library's, loaded first. Null where it cannot end its
// threads: a libgomp from before OpenMP 5.0, as PyTorch 2.6 brings, and LLVM's, as MKL does. LLVM's
// pause keeps the threads, and scikit-learn turns off its own fork handler.
Pause find_pause() {
  const std::string path = library_that_holds(reinterpret_cast<void*>(&omp_get_thread_num));
  void* runtime = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (runtime == nullptr || dlsym(runtime, "__kmpc_fork_call") != nullptr) return nullptr;
  return reinterpret_cast<Pause>(dlsym(runtime, "omp_pause_resource_all"));
}

const Pause pause_runtime = find_pause();
thread_local bool paused = false;
std::atomic<bool> lost{false};

void before_fork() {
  constexpr int soft = 1;
  paused = pause_runtime != nullptr && pause_runtime(soft) == 0;
}

void in_child() {
  if (!paused) lost = true;
}

// From loading on, since the threads may have been started for another library.
[[maybe_unused]] const int registered = pthread_atfork(before_fork, nullptr, in_child);

}  // namespace

bool threads_are_lost() {
  return lost;
}

}  // namespace cunmf::cpu
