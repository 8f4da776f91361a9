// Lets a front end abandon a call in the middle of a long pass, where Options::progress, which must
// leave usable factors, has to wait for the pass's end.
#pragma once

#include <chrono>
#include <functional>

#include <cunmf/export.hpp>

namespace cunmf {

// While it lives, the library calls `check` on this thread about ten times a second, and whatever
// that throws ends the call. Not for calls across processes, which must stay in step.
class CUNMF_API Interruption {
 public:
  explicit Interruption(std::function<void()> check);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  // This thread's, or null.
  static Interruption* current();
  void look();

 private:
  std::function<void()> check_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  Interruption* outer_;
};

}  // namespace cunmf
