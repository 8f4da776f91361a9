#pragma once

#include <chrono>

#include <cunmf/options.hpp>

#include "core/process_group.hpp"

namespace cunmf {

// Calls Options::progress at a steady rate, and remembers a cancellation by any process.
class Ticker {
 public:
  explicit Ticker(const Options& options, ProcessGroup* processes = nullptr)
      : callback_(options.progress), processes_(processes) {
    progress.max_iterations = options.max_iterations;
    progress.fits = options.restarts;
  }

  // Whether to go on.
  bool tick() {
    if (cancelled_) return false;
    progress.seconds = seconds();
    if (callback_ && progress.seconds >= next_call_) {
      next_call_ = progress.seconds + 0.05;
      cancelled_ = !callback_(progress);
    }
    if (processes_ != nullptr) cancelled_ = processes_->any(cancelled_);
    return !cancelled_;
  }

  [[nodiscard]] bool cancelled() const { return cancelled_; }

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
  }

  Progress progress;

 private:
  std::function<bool(const Progress&)> callback_;
  ProcessGroup* processes_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  double next_call_ = 0;
  bool cancelled_ = false;
};

}  // namespace cunmf
