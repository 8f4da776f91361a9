#include "cpu/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <exception>

#include "core/cores.hpp"
#include "core/interruption.hpp"
#include "cpu/crowding.hpp"
#include "cpu/forks.hpp"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace cunmf::cpu {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point began) {
  return std::chrono::duration<double>(Clock::now() - began).count();
}

// Unlike the clock, this stands still while another program has the core. It takes a system call.
double own_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// It outlives a call, since many short fits meet the same crowd.
thread_local Crowding crowding;

std::atomic<int> calls_in_progress{0};
// Only the thread that forks lives on in the child.
[[maybe_unused]] const int registered =
    pthread_atfork(nullptr, nullptr, [] { calls_in_progress = 0; });

#ifdef __SSE__
constexpr std::uint64_t flush_bits = 0x8040;  // flush to zero, and denormals are zero
std::uint64_t float_mode() {
  return _mm_getcsr();
}
void set_float_mode(std::uint64_t mode) {
  _mm_setcsr(static_cast<unsigned>(mode));
}
#elif defined(__aarch64__)
constexpr std::uint64_t flush_bits = 1U << 24U;  // FPCR.FZ, which does both
std::uint64_t float_mode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(std::uint64_t mode) {
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
constexpr std::uint64_t flush_bits = 0;
std::uint64_t float_mode() {
  return 0;
}
void set_float_mode(std::uint64_t /*mode*/) {}
#endif

class DenormalMode {
 public:
  explicit DenormalMode(bool flush) {
    set_float_mode(flush ? saved_ | flush_bits : saved_ & ~flush_bits);
  }
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode() { set_float_mode(saved_); }

 private:
  std::uint64_t saved_ = float_mode();
};

}  // namespace

Team::Team(int threads)
    : max_threads_(threads > 0 ? threads : default_threads()),
      yields_(threads == 0),
      queues_(max_threads_) {}

std::shared_ptr<void> Team::claim() {
  ++calls_in_progress;
  return {nullptr, [](void*) { --calls_in_progress; }};
}

// The first thread is the caller's. Once it has been interrupted, all skip their other tasks.
void Team::run_erased(Index tasks, const Job& job) const {
  Interruption* interruption = Interruption::current();
  if (interruption == nullptr) return run_all(tasks, job);
  std::atomic<bool> is_interrupted = false;
  std::exception_ptr thrown;
  const auto watched = [&](Index task, int thread) {
    if (is_interrupted.load(std::memory_order_relaxed)) return;
    job.call(job.body, task, thread);
    if (thread != 0) return;
    try {
      interruption->look();
    } catch (...) {
      thrown = std::current_exception();
      is_interrupted = true;
    }
  };
  run_all(tasks, {&watched, call<decltype(watched)>, job.flush});
  if (thrown) std::rethrow_exception(thrown);
}

void Team::run_all(Index tasks, const Job& job) const {
  const int share = yields_ ? max_threads_ / std::max(1, calls_in_progress.load()) : max_threads_;
  const bool has_team = tasks > 1 && share > 1 && !threads_are_lost();
  // The mode must be put back before threads start, since they would inherit it.
  const auto run_alone = [&](Index begin, Index end) {
    const DenormalMode mode(job.flush);
    for (Index task = begin; task < end; ++task) job.call(job.body, task, 0);
  };
  if (!has_team) return run_alone(0, tasks);

  const Clock::time_point began = Clock::now();
  Index first = 0;
  double alone = 0;
  const double own_before = crowding.keeps_alone(0) ? own_seconds() : 0;
  for (; first < tasks && crowding.keeps_alone(alone); ++first) {
    run_alone(first, first + 1);
    alone = seconds_since(began);
    // A job that only looks long must not wake the others, which then spin for milliseconds.
    if (!crowding.keeps_alone(alone)) alone = own_seconds() - own_before;
  }
  crowding.ran_alone(alone);
  if (first == tasks) return;
  const double would_take_alone = share_out(first, tasks, share, job);
  if (first == 0) crowding.ran_together(seconds_since(began), would_take_alone);
}

// The team keeps its size however few the tasks, since libgomp ends the threads that a smaller
// team leaves over.
double Team::share_out(Index first, Index end, int threads, Job job) const {
  const bool has_spare_tasks = end - first > threads;
  for (int thread = 0; has_spare_tasks && thread < threads; ++thread) queues_[thread].taken = 0;

  double would_take_alone = 0;
#pragma omp parallel num_threads(threads) firstprivate(job)
  {
    const DenormalMode mode(job.flush);
    const int thread = omp_get_thread_num();
    const int size = omp_get_num_threads();
    const Clock::time_point began = Clock::now();
    Index done = 0;
    // Tasks are dealt out in turn, so that each pass finds its data in the same core's caches.
    // A thread that has finished its own helps the others.
    for (int turn = 0; turn < (has_spare_tasks ? size : 1); ++turn) {
      const int owner = (thread + turn) % size;
      const auto take = [&] {
        return first + owner + size * (has_spare_tasks ? queues_[owner].taken++ : done);
      };
      for (Index task = take(); task < end; task = take()) {
        job.call(job.body, task, thread);
        ++done;
      }
    }
    if (thread == 0 && done > 0) would_take_alone = seconds_since(began) * (end - first) / done;
  }
  return would_take_alone;
}

}  // namespace cunmf::cpu
