// The restarts at each rank, and the choice among the ranks.
#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include <cunmf/programs.hpp>

#include "model/program_checks.hpp"
#include "survey/sweep_progress.hpp"

namespace cunmf {
namespace {

constexpr double stable = 0.79;  // found by four restarts in five, with a cosine of nearly 1
constexpr double over_noise = 2;

// A component fitted to noise takes its largest squared singular value, which for unit variance is
// (√m + √n)² of the m · n in all. Restarts can agree on such a component, so stability is not
// enough.
bool gains_on(const ProgramScore& before, const ProgramScore& score, const SparseMatrix<float>& V) {
  const double noise = score.error * std::pow(1 / std::sqrt(V.rows) + 1 / std::sqrt(V.cols), 2);
  return before.error - score.error > over_noise * noise * static_cast<double>(score.k - before.k);
}

void recommend(ProgramSurvey& survey, const SparseMatrix<float>& V) {
  const std::vector<ProgramScore>& scores = survey.scores;
  const ProgramScore* best = nullptr;
  for (const ProgramScore& score : scores) {
    if (score.least_stability < stable) continue;
    if (best == nullptr || gains_on(*best, score, V)) best = &score;
  }
  if (scores.size() == 1) {
    survey.rule = "it is the only rank that was tried";
  } else if (best != nullptr) {
    survey.rule = fmt::format(
        "the largest k whose programs all have a stability of {} or more, and gain over {} times "
        "what noise would",
        stable, over_noise);
  } else {
    survey.rule = fmt::format(
        "every k has a program with a stability under {}, and this one's is the highest", stable);
  }
  if (best == nullptr)
    best = &*std::ranges::max_element(scores, {}, &ProgramScore::least_stability);
  survey.best = best->k;
  survey.at_edge =
      scores.size() > 1 && (best == &scores.back() || (best == &scores.front() && best->k > 2));
}

}  // namespace

Options program_options() {
  return {.init = Init::random, .order = Order::w_first, .restarts = default_program_restarts};
}

ProgramSurvey survey_programs(const CellCounts& cells, std::vector<Index> ranks,
                              const Options& options) {
  check_programs(cells, options);
  put_in_order(ranks);
  const MatrixView<float> V = cells.scaled.view();
  if (ranks.back() > std::min(V.rows, V.cols)) {
    throw InvalidOption(fmt::format("{} programs are too many for {} cells and {} genes that vary",
                                    ranks.back(), V.rows, V.cols));
  }
  ProgramSurvey survey;
  SweepProgress sweep(options, ranks);
  Options running = options;
  // The largest comes first, so that one too large for memory is refused at once.
  std::ranges::reverse(ranks);
  for (const Index k : ranks) {
    running.progress = sweep.callback(k, true);
    ComponentPool pool = pool_components(V, k, running);
    if (pool.cancelled) break;
    running.progress = sweep.callback(k, false);
    const Consensus<float> all = consensus(V, pool, running, HUGE_VAL);
    if (sweep.ticker().cancelled()) break;
    survey.scores.push_back({k, all.silhouette, std::ranges::min(all.stability), all.loss});
    survey.pools.push_back(std::move(pool));
    sweep.finish_rank(k);
  }
  std::ranges::reverse(survey.scores);
  std::ranges::reverse(survey.pools);
  survey.cancelled = sweep.ticker().cancelled();
  if (!survey.scores.empty()) recommend(survey, cells.scaled);
  return survey;
}

}  // namespace cunmf
