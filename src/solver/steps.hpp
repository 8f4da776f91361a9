#pragma once

#include <vector>

#include "solver/problem.hpp"

namespace cunmf {

// Whose rows a step covers. A GPU's checks involve no other process.
enum class Among { all_processes, this_process };

// The seam's steps over the whole of V, however its rows lie in blocks and processes. All are
// enqueued. Among several processes, a checkpoint must come between these and anything that may
// fail.
template <class T>
class Steps {
 public:
  Steps(Problem<T>& problem, const Workload& workload, bool updates_by_newton);

  // Hᵀ needs room for this many rows, so that each process has an equal part.
  static Index parted_rows(const Problem<T>& problem);

  void sum_moments(const Step<T>& step, Among among = Among::all_processes);
  void measure(const Step<T>& step);
  // `Change` is an Update or a NewtonUpdate, and `Solve` a RowSolve or a NewtonSolve.
  template <class Change>
  void update(const Step<T>& step, const Change& update, Among among = Among::all_processes);
  template <class Solve>
  void solve_rows(const Step<T>& step, const Solve& solve);

  // As RowBlock::make_loop.
  Loop make_loop(std::function<void()> body);
  [[nodiscard]] bool rounds_early() const;

 private:
  // Each block's share of the totals is kept apart for each of these. A fit that has stopped leaves
  // its shares alone, so adding them up again changes nothing.
  enum Account { of_w, of_h, newton_of_w, newton_of_h, of_measure, account_count };

  template <class Change>
  static Account account_of(Side side) {
    if (std::is_same_v<Change, NewtonUpdate<T>>) return side == Side::w ? newton_of_w : newton_of_h;
    return side == Side::w ? of_w : of_h;
  }
  ProcessGroup& group(Among among) {
    return among == Among::all_processes ? problem_.processes() : alone_;
  }
  [[nodiscard]] Index totals_count() const { return work_.shape.fits * totals_length(work_.shape); }
  [[nodiscard]] Step<T> part_of(Step<T> step, Account account, std::size_t block) const;
  template <class Take>
  void on_each_block(const Step<T>& step, Account account, ProcessGroup& processes,
                     const Take& take);
  template <class Change>
  void update_h_from_sums(const Step<T>& step, const Change& update, ProcessGroup& processes);

  Problem<T>& problem_;
  Backend<T>& backend_;
  Workload work_;
  ProcessGroup alone_{Options{}};
  Buffer<double> shares_;
  // What a pass gives for all of H: one array of models, or numerators and perhaps denominators.
  Index array_length_ = 0;
  int arrays_ = 0;
  Buffer<T> sums_;
  Buffer<T> block_sums_;
};

}  // namespace cunmf
