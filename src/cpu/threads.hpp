// OpenMP threads that leave the process as they found it.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include <cunmf/matrix.hpp>

namespace cunmf::cpu {

class Team {
 public:
  // 0 asks for default_threads(). Any team works on one thread while that is quicker; see Crowding.
  explicit Team(int threads);

  [[nodiscard]] int max_threads() const { return max_threads_; }

  // While this is held, other teams that were not given a size leave this one its share.
  static std::shared_ptr<void> claim();

  // Calls body(task, thread) once for each task, with denormals flushed to zero: multiplicative
  // updates make them by the million, and each costs a microcode assist. `body` must not throw.
  // An Interruption may, and leaves tasks undone.
  // Which thread takes which task varies, so a result may depend only on the task.
  template <class Body>
  void run(Index tasks, const Body& body) const {
    run_erased(tasks, {&body, call<Body>, true});
  }

  // The same for the caller's own numbers, which may be denormal until they are rescaled.
  template <class Body>
  void run_unflushed(Index tasks, const Body& body) const {
    run_erased(tasks, {&body, call<Body>, false});
  }

 private:
  struct alignas(128) Queue {
    std::atomic<Index> taken;
  };

  struct Job {
    const void* body;
    void (*call)(const void* body, Index task, int thread);
    bool flush;
  };

  template <class Body>
  static void call(const void* body, Index task, int thread) {
    (*static_cast<const Body*>(body))(task, thread);
  }

  void run_erased(Index tasks, const Job& job) const;
  void run_all(Index tasks, const Job& job) const;
  // Returns the seconds that one thread would have taken, judging by the first.
  [[nodiscard]] double share_out(Index first, Index end, int threads, Job job) const;

  int max_threads_;
  bool yields_;
  mutable std::vector<Queue> queues_;  // so a team runs one job at a time
};

}  // namespace cunmf::cpu
