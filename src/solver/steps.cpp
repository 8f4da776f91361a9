#include "solver/steps.hpp"

#include <algorithm>

namespace cunmf {
namespace {

using Exchange = ProcessGroup::Exchange;

template <class T>
T* from_row(T* tall, Index row, Index width) {
  return tall != nullptr ? tall + row * width : nullptr;
}

}  // namespace

template <class T>
Steps<T>::Steps(Problem<T>& problem, const Workload& workload, bool updates_by_newton)
    : problem_(problem), backend_(problem.backend()), work_(workload) {
  work_.in_blocks = work_.in_blocks || problem.blocks().size() > 1;
  work_.may_round = work_.may_round && !work_.in_blocks;
  for (const Block<T>& block : problem.blocks()) block->reserve(work_);
  if (!work_.in_blocks) return;

  shares_ = Buffer<double>::zeros(backend_,
                                  account_count * std::ssize(problem.blocks()) * totals_count());
  const bool has_denominator =
      work_.accumulation == Accumulation::entries &&
      EntriesMethod(problem.V().is_sparse(), work_.loss, work_.missing).has_denominator;
  if (!work_.both_sides) return;
  arrays_ = has_denominator && !updates_by_newton ? 2 : 1;
  array_length_ =
      parted_rows(problem) * (updates_by_newton ? models_length(work_.shape) : work_.shape.width);
  sums_ = Buffer<T>::zeros(backend_, arrays_ * array_length_);
  if (problem.blocks().size() > 1)
    block_sums_ = Buffer<T>::zeros(backend_, arrays_ * array_length_);
}

template <class T>
Index Steps<T>::parted_rows(const Problem<T>& problem) {
  const int parts = problem.processes().size();
  return parts * round_up(divide_up(problem.V().cols, parts), problem.backend().padding().rows);
}

template <class T>
Step<T> Steps<T>::part_of(Step<T> step, Account account, std::size_t block) const {
  const Index skipped = problem_.blocks()[block].first_row * work_.shape.width;
  if (step.side == Side::w) step.factor += skipped;
  if (step.side == Side::h) step.fixed += skipped;
  step.totals = shares_.data() + (block * account_count + account) * totals_count();
  return step;
}

// Calls `take` with each block and its part of the step, and adds up their totals.
template <class T>
template <class Take>
void Steps<T>::on_each_block(const Step<T>& step, Account account, ProcessGroup& processes,
                             const Take& take) {
  const auto& blocks = problem_.blocks();
  if (!work_.in_blocks) return take(blocks.front(), step);
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    take(blocks[block], part_of(step, account, block));
  }
  backend_.copy(step.totals, part_of(step, account, 0).totals, totals_count() * sizeof(double));
  for (std::size_t block = 1; block < blocks.size(); ++block) {
    backend_.add(step.totals, part_of(step, account, block).totals, totals_count());
  }
  processes.exchange(Exchange::sum, backend_, step.totals, totals_count());
}

template <class T>
void Steps<T>::sum_moments(const Step<T>& step, Among among) {
  ProcessGroup& processes = group(among);
  on_each_block(step, step.side == Side::w ? of_w : of_h, processes,
                [&](const Block<T>& block, const Step<T>& part) {
                  // Every block would see all of H.
                  if (step.side == Side::w || (processes.index() == 0 && block.first_row == 0)) {
                    block->sum_moments(part);
                  } else {
                    backend_.clear(part.totals, totals_count() * sizeof(double));
                  }
                });
}

template <class T>
void Steps<T>::measure(const Step<T>& step) {
  on_each_block(step, of_measure, problem_.processes(),
                [](const Block<T>& block, const Step<T>& part) { block->measure(part); });
}

template <class T>
template <class Change>
void Steps<T>::update(const Step<T>& step, const Change& update, Among among) {
  if (step.side == Side::h && work_.in_blocks) {
    return update_h_from_sums(step, update, group(among));
  }
  on_each_block(step, account_of<Change>(step.side), group(among),
                [&](const Block<T>& block, const Step<T>& part) {
                  Change own = update;
                  own.previous = from_row(update.previous, block.first_row, work_.shape.width);
                  block->update(part, own);
                });
}

template <class T>
template <class Solve>
void Steps<T>::solve_rows(const Step<T>& step, const Solve& solve) {
  on_each_block(step, of_w, problem_.processes(), [&](const Block<T>& block, const Step<T>& part) {
    Solve own = solve;
    own.previous = from_row(solve.previous, block.first_row, work_.shape.width);
    own.row_states += block.first_row;
    block->solve_rows(part, own);
  });
}

// Every block accumulates for all of H. Each process then updates its own part of H, and the parts
// are shared.
template <class T>
template <class Change>
void Steps<T>::update_h_from_sums(const Step<T>& step, const Change& update,
                                  ProcessGroup& processes) {
  const auto& blocks = problem_.blocks();
  const Account account = account_of<Change>(Side::h);
  const auto sums_in = [&](const Buffer<T>& buffer) {
    if constexpr (std::is_same_v<Change, NewtonUpdate<T>>) {
      return buffer.data();
    } else {
      return Sums<T>{buffer.data(), arrays_ > 1 ? buffer.data() + array_length_ : nullptr};
    }
  };
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    blocks[block]->accumulate(part_of(step, account, block), update,
                              sums_in(block == 0 ? sums_ : block_sums_));
    if (block > 0) backend_.add(sums_.data(), block_sums_.data(), arrays_ * array_length_);
  }
  for (int array = 0; array < arrays_; ++array) {
    processes.exchange(Exchange::sum_own_part, backend_, sums_.data() + array * array_length_,
                       array_length_);
  }

  const Index rows = parted_rows(problem_);
  const Index part_rows = rows / processes.size();
  const Index first = processes.index() * part_rows;
  const RowRange own{first, std::clamp<Index>(problem_.V().cols - first, 0, part_rows)};
  on_each_block(step, account, processes, [&](const Block<T>& block, const Step<T>& part) {
    block->apply(part, update, sums_in(sums_), block.first_row == 0 ? own : RowRange{});
  });
  processes.exchange(Exchange::share_parts, backend_, step.factor, rows * work_.shape.width);
}

template <class T>
Loop Steps<T>::make_loop(std::function<void()> body) {
  if (!work_.in_blocks) return problem_.blocks().front()->make_loop(std::move(body));
  return [this, body = std::move(body)](Index times) {
    problem_.processes().checkpoint();
    for (Index done = 0; done < times; ++done) body();
  };
}

template <class T>
bool Steps<T>::rounds_early() const {
  return problem_.blocks().front()->rounds_early();
}

#define CUNMF_INSTANTIATE(T)                                                     \
  template class Steps<T>;                                                       \
  template void Steps<T>::update(const Step<T>&, const Update<T>&, Among);       \
  template void Steps<T>::update(const Step<T>&, const NewtonUpdate<T>&, Among); \
  template void Steps<T>::solve_rows(const Step<T>&, const RowSolve<T>&);        \
  template void Steps<T>::solve_rows(const Step<T>&, const NewtonSolve<T>&)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
