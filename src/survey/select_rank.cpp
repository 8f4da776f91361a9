#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <type_traits>

#include <cunmf/survey.hpp>

#include "backends.hpp"
#include "core/widen.hpp"
#include "solver/device.hpp"
#include "solver/first_use.hpp"
#include "solver/svd.hpp"
#include "survey/clusters.hpp"
#include "survey/hold_out.hpp"
#include "survey/pool.hpp"

namespace cunmf {
namespace {

// Ranks within this share of the whole gain over k = 1 do as well as the best.
constexpr double plateau_share = 0.01;

// A fit this close leaves nothing for a further component to explain.
constexpr double exact_error = 1e-3;

// Shows the ranks' fits to the caller as one run. A rank's share of the work is taken as its k.
class SweepProgress {
 public:
  SweepProgress(const Options& options, const std::vector<Index>& ranks)
      : ticker_(options),
        restarts_(options.restarts),
        total_(static_cast<double>(std::accumulate(ranks.begin(), ranks.end(), Index{0}))) {
    ticker_.progress.fits = restarts_ * std::ssize(ranks);
  }

  // `counts` is false for the fits that only score a rank.
  std::function<bool(const Progress&)> callback(Index k, bool counts) {
    return [this, k, counts](const Progress& inner) {
      Progress& outer = ticker_.progress;
      outer.iteration = inner.iteration;
      outer.loss = inner.loss;
      if (counts) {
        outer.fits_done = ranks_done_ * restarts_ + inner.fits_done;
        outer.fraction = (done_ + inner.fraction * static_cast<double>(k)) / total_;
      }
      return ticker_.tick();
    };
  }

  void finish_rank(Index k) {
    done_ += static_cast<double>(k);
    ++ranks_done_;
  }

  Ticker& ticker() { return ticker_; }

 private:
  Ticker ticker_;
  Index restarts_;
  double total_;
  double done_ = 0;
  Index ranks_done_ = 0;
};

double mean_stability(const ComponentPool& pool, int threads) {
  if (pool.losses.size() < 2) return NAN;
  const Clusters clusters = cluster_pool(pool, std::vector(pool.components.rows, true), threads);
  return std::accumulate(clusters.stability.begin(), clusters.stability.end(), 0.0) / pool.k;
}

template <class T>
HoldOut choose_method(const Problem<T>& problem, const Options& options, HoldOut asked) {
  if (asked == HoldOut::blocks) return asked;
  const Wholeness found = wholeness_of(problem.V(), problem.scale());
  const bool counts = found.whole_numbers && problem.missing() == Missing::error;
  if (asked == HoldOut::thinning && !counts) {
    throw InvalidInput("thinning needs whole counts with none missing; hold out blocks instead");
  }
  // Pixels and other measurements are whole numbers too, but are seldom zero.
  const bool by_kl = options.beta == kullback_leibler;
  return counts && (asked == HoldOut::thinning || by_kl || found.zero_share >= 0.2)
             ? HoldOut::thinning
             : HoldOut::blocks;
}

void recommend(RankSurvey& survey, double rank_one) {
  std::vector<RankScore> scores = survey.scores;
  if (scores.empty()) return;
  // Past an exact fit, held-out error still falls, but only because a block's components span less
  // than the whole's do.
  const auto exact = std::find_if(scores.begin(), scores.end(), [](const RankScore& score) {
    return score.training_error < exact_error;
  });
  const bool is_capped = exact != scores.end();
  if (is_capped) {
    scores.erase(exact + 1, scores.end());
    survey.rule += ", up to the first k that fits exactly";
  }
  const auto least = std::min_element(scores.begin(), scores.end(),
                                      [](auto& a, auto& b) { return a.held_out < b.held_out; });
  const double limit = least->held_out + plateau_share * std::max(0.0, rank_one - least->held_out);
  const auto does_well = [&](const RankScore& score) { return score.held_out <= limit; };
  const auto best = survey.method == HoldOut::thinning
                        ? least
                        : std::find_if(scores.begin(), scores.end(), does_well);
  survey.best = best->k;
  survey.plateau_first =
      std::find_if_not(std::make_reverse_iterator(best), scores.rend(), does_well).base()->k;
  survey.plateau_last = std::prev(std::find_if_not(best, scores.end(), does_well))->k;
  survey.at_edge =
      (best + 1 == scores.end() && !is_capped) || (best == scores.begin() && best->k > 1);
}

// One process's share of the fits, as if they were all of the mean rank.
template <class T>
Job share_of_work(const MatrixView<T>& V, const std::vector<Index>& all_ranks, int processes,
                  const Options& options) {
  const Index count = std::ssize(all_ranks);
  Job job(V, std::accumulate(all_ranks.begin(), all_ranks.end(), Index{0}) / count, options);
  job.fits *= static_cast<double>(divide_up(count, processes));
  return job;
}

// Scores `ranks`, which are this process's share of `all_ranks`. Returns the score of k = 1.
template <class T>
double score_ranks(ProcessGroup& processes, const MatrixView<T>& V, const std::vector<Index>& ranks,
                   const std::vector<Index>& all_ranks, Options options, RankSurvey& survey) {
  if constexpr (std::is_same_v<T, float>) {
    if (options.device == Device::reference) {
      return score_ranks(processes, Widened(V).view(), ranks, all_ranks, options, survey);
    }
  }

  const auto host = make_cpu_backend<T>(options);
  ProcessGroup alone(options);
  const Problem<T> checked(*host, alone, V, options, false);
  survey.method = choose_method(checked, options, survey.method);
  std::optional<Thinning<T>> thinning;
  std::optional<BlockFolds<T>> blocks;
  if (survey.method == HoldOut::thinning) {
    thinning.emplace(checked.V(), checked.scale(), options.seed);
    options.beta = kullback_leibler;
    if (options.solver == Solver::cd) options.solver = Solver::automatic;
    survey.rule = "the least KL divergence on a held-out fifth of the counts";
  } else {
    blocks.emplace(checked.V(), checked.scale(), options.seed);
    survey.rule =
        "the smallest k whose error on held-out blocks is within 1% of the whole gain over k = 1";
  }
  options.svd_error = false;
  const MatrixView<T> training = thinning ? thinning->training() : V;
  SweepProgress sweep(options, ranks);
  const auto blocks_error = [&](Index k) {
    options.progress = sweep.callback(k, false);
    return blocks->held_out(k, options);
  };
  const double rank_one = thinning ? thinning->rank_one() : blocks_error(1);

  const Index highest = all_ranks.back();
  on_device<T>(processes, training, share_of_work(training, all_ranks, processes.size(), options),
               options, {}, [&](std::unique_ptr<Backend<T>> backend, const WhyCpu& why) {
                 const auto entered = backend->enter();
                 survey.gpu_failure = why.gpu_failure;
                 for (const Index k : ranks) {
                   check_first_use(*backend, training, static_cast<int>(k), options);
                 }
                 Problem<T> problem(*backend, alone, training, options, true);
                 std::vector<double> bounds(highest, NAN);
                 if (problem.missing() == Missing::error) {
                   bounds = svd_errors(problem, static_cast<int>(highest), sweep.ticker());
                 }
                 // After a GPU has failed, the CPU goes on from the same rank.
                 for (auto k = ranks.begin() + std::ssize(survey.scores); k != ranks.end(); ++k) {
                   options.progress = sweep.callback(*k, true);
                   Ticker ticker(options);
                   ComponentPool pool;
                   Result<T> best{{}, {V.rows, *k}, {*k, V.cols}};
                   const double error = solve_into_pool(problem, static_cast<int>(*k), options,
                                                        best.W.view(), best.H.view(), ticker, pool)
                                            .relative_error;
                   if (sweep.ticker().cancelled()) break;
                   const double held_out = thinning ? thinning->held_out(best) : blocks_error(*k);
                   if (sweep.ticker().cancelled()) break;
                   survey.scores.push_back({*k, held_out, mean_stability(pool, options.threads),
                                            error, smaller(bounds[*k - 1], error)});
                   sweep.finish_rank(*k);
                 }
               });
  survey.cancelled = sweep.ticker().cancelled();
  return rank_one;
}

// Every process gets the scores that any of them finished.
void share_scores(ProcessGroup& processes, const std::vector<Index>& ranks, RankSurvey& survey) {
  DenseMatrix<double> table(std::ssize(ranks), 5);
  for (const RankScore& score : survey.scores) {
    const Index row = std::lower_bound(ranks.begin(), ranks.end(), score.k) - ranks.begin();
    const std::array line{1.0, score.held_out, score.stability, score.training_error,
                          score.svd_error};
    std::copy(line.begin(), line.end(), &table(row, 0));
  }
  processes.sum(table.values);
  survey.cancelled = processes.any(survey.cancelled);
  survey.scores.clear();
  for (Index row = 0; row < table.rows; ++row) {
    const double* line = &table(row, 0);
    if (line[0] > 0) survey.scores.push_back({ranks[row], line[1], line[2], line[3], line[4]});
  }
}

template <class T>
RankSurvey survey_ranks(const MatrixView<T>& V, std::vector<Index> ranks, Options options,
                        HoldOut method) {
  ProcessGroup processes(options);
  options.communicator = nullptr;
  RankSurvey survey{.method = method};
  processes.guard([&] {
    if (ranks.empty()) throw InvalidOption("there are no ranks to choose from");
    std::sort(ranks.begin(), ranks.end());
    ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
    check_survey(V, ranks.front(), options);
    check_survey(V, ranks.back(), options);
    processes.require_same(
        "V's shape or the ranks to try, which each must have whole",
        std::array<double, 4>{static_cast<double>(V.rows), static_cast<double>(V.cols),
                              static_cast<double>(ranks.size()),
                              static_cast<double>(ranks.back())});
    // Dealt back and forth from the dearest, which evens out the work.
    std::vector<Index> own;
    const Index round = 2 * Index{processes.size()};
    for (Index i = 0; i < std::ssize(ranks); ++i) {
      const Index turn = (std::ssize(ranks) - 1 - i) % round;
      if (std::min(turn, round - 1 - turn) == processes.index()) own.push_back(ranks[i]);
    }
    const double rank_one = score_ranks(processes, V, own, ranks, options, survey);
    share_scores(processes, ranks, survey);
    recommend(survey, rank_one);
  });
  return survey;
}

}  // namespace

RankSurvey select_rank(const MatrixView<float>& V, std::vector<Index> ranks, const Options& options,
                       HoldOut method) {
  return survey_ranks(V, std::move(ranks), options, method);
}

RankSurvey select_rank(const MatrixView<double>& V, std::vector<Index> ranks,
                       const Options& options, HoldOut method) {
  return survey_ranks(V, std::move(ranks), options, method);
}

}  // namespace cunmf
