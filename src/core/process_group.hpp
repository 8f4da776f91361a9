#pragma once

#include <exception>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include <cunmf/communicator.hpp>
#include <cunmf/error.hpp>

#include "core/executor.hpp"

namespace cunmf {

// An error of the program that calls the library, whose kind means something only to that program.
struct CallerError : Error {
  CallerError(const std::string& message, int callers_kind) : Error(message), kind(callers_kind) {}
  int kind;
};

// The processes of one call. With no communicator there is one, and all of this does nothing.
//
// A process that fails must not leave the others waiting. So every blocking exchange begins with a
// checkpoint, which always has the same size, and guard() has a failed process join the next one.
class ProcessGroup {
 public:
  explicit ProcessGroup(const Options& options)
      : communicator_(options.communicator), stream_(options.stream) {}

  [[nodiscard]] bool are_several() const { return communicator_ != nullptr; }
  [[nodiscard]] int index() const { return are_several() ? communicator_->rank() : 0; }
  [[nodiscard]] int size() const { return are_several() ? communicator_->size() : 1; }

  // If `work` throws on any process, every process throws the first such process's error.
  void guard(const std::function<void()>& work);
  // Also a checkpoint, as the rest of the blocking calls are.
  bool any(bool holds);
  void checkpoint() { any(false); }

  void sum(std::span<double> values);
  double sum(double value);
  // Each process's values in turn.
  std::vector<double> gather(std::span<const double> own);
  void require_same(std::string_view what, std::span<const double> values);
  // All but those that say where to run.
  void require_same_options(const Options& options);
  // `first_position` is added to this process's positions.
  ValueSummary merge(ValueSummary own, Index first_position = 0);

  // On back-end memory, in the back end's order. A checkpoint must come between these and
  // anything that may fail.
  enum class Exchange { sum, sum_own_part, share_parts };
  template <class Number>
  void exchange(Exchange kind, Executor& executor, Number* values, Index count) {
    exchange(
        kind, executor,
        {values, static_cast<std::size_t>(count), sizeof(Number) == 8, executor.memory(), stream_});
  }

 private:
  void exchange(Exchange kind, Executor& executor, Collective values);
  void sum_unchecked(std::span<double> values);
  [[noreturn]] void share_failure(const std::exception_ptr& own, int failures);

  Communicator* communicator_;
  Stream stream_;
  std::exception_ptr shared_failure_;
  std::vector<std::byte> staging_;
};

}  // namespace cunmf
