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
Steps<T>::Steps(Problem<T>& problem, const Workload& workload)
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
  for (int part = 0; work_.both_sides && part < (has_denominator ? 2 : 1); ++part) {
    sums_[part] = TallBuffer<T>(backend_, parted_rows(problem), work_.shape.width);
    if (problem.blocks().size() == 1) continue;
    block_sums_[part] = TallBuffer<T>(backend_, parted_rows(problem), work_.shape.width);
  }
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
void Steps<T>::update(const Step<T>& step, const Update<T>& update, Among among) {
  if (step.side == Side::h && work_.in_blocks) {
    return update_h_from_sums(step, update, group(among));
  }
  on_each_block(step, of_w, group(among), [&](const Block<T>& block, const Step<T>& part) {
    Update<T> own = update;
    own.previous = from_row(update.previous, block.first_row, work_.shape.width);
    block->update(part, own);
  });
}

template <class T>
void Steps<T>::solve_rows(const Step<T>& step, const RowSolve<T>& solve) {
  on_each_block(step, of_w, problem_.processes(), [&](const Block<T>& block, const Step<T>& part) {
    RowSolve<T> own = solve;
    own.previous = from_row(solve.previous, block.first_row, work_.shape.width);
    own.row_states += block.first_row;
    block->solve_rows(part, own);
  });
}

// Every block accumulates for all of H. Each process then updates its own part of H, and the parts
// are shared.
template <class T>
void Steps<T>::update_h_from_sums(const Step<T>& step, const Update<T>& update,
                                  ProcessGroup& processes) {
  const auto& blocks = problem_.blocks();
  const Index part_rows = parted_rows(problem_) / processes.size();
  const Index count = parted_rows(problem_) * work_.shape.width;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    const SumBuffers& to = block == 0 ? sums_ : block_sums_;
    blocks[block]->accumulate(part_of(step, of_h, block), update, {to[0].data(), to[1].data()});
    for (int part = 0; block > 0 && part < 2 && to[part].data() != nullptr; ++part) {
      backend_.add(sums_[part].data(), to[part].data(), count);
    }
  }
  for (const TallBuffer<T>& sums : sums_) {
    if (sums.data() == nullptr) continue;
    processes.exchange(Exchange::sum_own_part, backend_, sums.data(), count);
  }

  const Index first = processes.index() * part_rows;
  const RowRange own{first, std::clamp<Index>(problem_.V().cols - first, 0, part_rows)};
  on_each_block(step, of_h, processes, [&](const Block<T>& block, const Step<T>& part) {
    block->apply(part, update, {sums_[0].data(), sums_[1].data()},
                 block.first_row == 0 ? own : RowRange{});
  });
  processes.exchange(Exchange::share_parts, backend_, step.factor, count);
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

template class Steps<float>;
template class Steps<double>;

}  // namespace cunmf
