// Threads that stand in for processes.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "support.hpp"

namespace cunmf::test {

// Only one rank runs at a time, as the simulated device needs. A mismatch or a hang fails the test.
struct Meeting {
  std::mutex turn;
  std::condition_variable_any done;
  std::vector<Collective> arrived;
  Index round = 0;
};

template <class T>
void add_up(const std::vector<Collective>& parts) {
  for (std::size_t i = 0; i < parts[0].count; ++i) {
    T sum = 0;
    for (const Collective& part : parts) sum += static_cast<T*>(part.data)[i];
    for (const Collective& part : parts) static_cast<T*>(part.data)[i] = sum;
  }
}

class ThreadRank : public Communicator {
 public:
  ThreadRank(Meeting& meeting, int rank, int size) : meeting_(meeting), rank_(rank), size_(size) {}
  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void sum(const Collective& values) override {
    std::vector<Collective>& arrived = meeting_.arrived;
    const bool matches = arrived.empty() || (arrived[0].count == values.count &&
                                             arrived[0].is_double == values.is_double);
    if (!matches || values.memory != Memory::host) std::abort();
    arrived.push_back(values);
    if (std::ssize(arrived) < size_) {
      const Index round = meeting_.round;
      if (!meeting_.done.wait_for(meeting_.turn, std::chrono::minutes(2),
                                  [&] { return meeting_.round != round; })) {
        std::abort();
      }
      return;
    }
    (values.is_double ? add_up<double> : add_up<float>)(arrived);
    arrived.clear();
    ++meeting_.round;
    meeting_.done.notify_all();
  }

 private:
  Meeting& meeting_;
  int rank_;
  int size_;
};

// Returns each rank's error message, which is empty if it had none.
inline std::vector<std::string> on_processes(int size, Options options,
                                             const std::function<void(int, Options)>& work) {
  Meeting meeting;
  std::vector<std::string> errors(size);
  std::vector<std::jthread> threads;
  threads.reserve(size);
  options.threads = 1;
  for (int rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank, options]() mutable {
      const std::lock_guard lock(meeting.turn);
      ThreadRank own(meeting, rank, size);
      options.communicator = &own;
      try {
        work(rank, options);
      } catch (const std::exception& error) {
        errors[rank] = error.what();
      }
    });
  }
  threads.clear();
  return errors;
}

}  // namespace cunmf::test
