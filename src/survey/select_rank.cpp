#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

#include <cunmf/journal.hpp>
#include <cunmf/survey.hpp>

#include "backends.hpp"
#include "core/record.hpp"
#include "core/room.hpp"
#include "core/widen.hpp"
#include "solver/device.hpp"
#include "solver/first_use.hpp"
#include "solver/room.hpp"
#include "solver/svd.hpp"
#include "survey/clusters.hpp"
#include "survey/hold_out.hpp"
#include "survey/pool.hpp"
#include "survey/recommend.hpp"
#include "survey/sweep_progress.hpp"

namespace cunmf {
namespace {

// A fit that leaves this share of the loss is exact.
constexpr double exact_share = 1e-6;

// A fit that only scores a rank need not be settled, unless the data has so little noise that what
// is left unsettled would outweigh it.
Options for_scoring(Options options, double training_error) {
  if (options.tolerance > 0 && training_error > 0.01) {
    options.tolerance = std::max(options.tolerance, 1e-4);
  }
  return options;
}

double mean_stability(const ComponentPool& pool, int threads, Ticker& ticker) {
  if (pool.losses.size() < 2) return NAN;
  const Clusters clusters =
      cluster_pool(pool, std::vector(pool.components.rows, true), threads, ticker);
  return std::accumulate(clusters.stability.begin(), clusters.stability.end(), 0.0) / pool.k;
}

// What a journal keeps of a rank.
struct ScoredRank {
  Trial trial;
  double stability = 0;
  double training_error = 0;

  static void fields(auto& self, const auto& visit) {
    visit(self.trial.held_out);
    visit(self.trial.is_exact);
    visit(self.stability);
    visit(self.training_error);
  }
};

// Passes everything on, and can withdraw a rank's restarts once its own record has replaced them.
class RankJournal : public Journal {
 public:
  explicit RankJournal(Journal& outer) : outer_(outer) {}

  void fit_finished(const FinishedFit& fit) override { outer_.fit_finished(fit); }
  void keep(const std::string& name, std::string_view record) override {
    outer_.keep(name, record);
  }
  std::string find(const std::string& name) override {
    names_.push_back(name);
    return outer_.find(name);
  }
  void withdraw_restarts() {
    for (const std::string& name : std::exchange(names_, {})) outer_.keep(name, {});
  }

 private:
  Journal& outer_;
  std::vector<std::string> names_;
};

// Settles the survey's method and loss, and returns the options for its fits.
template <class T>
Options choose_method(const Problem<T>& problem, Options options, RankSurvey& survey) {
  // A dense V has no absent entries, though the sparse matrices made from it do.
  options.missing = problem.missing();
  options.svd_error = false;
  if (survey.method != HoldOut::blocks) {
    const Wholeness found = wholeness_of(problem.V(), problem.scale());
    const bool counts = found.whole_numbers && problem.missing() == Missing::error;
    if (survey.method == HoldOut::thinning && !counts) {
      throw InvalidInput("thinning needs whole counts with none missing; hold out blocks instead");
    }
    // Pixels and other measurements are whole numbers too, but are seldom both zero and one.
    const bool are_rare = found.zero_share >= 0.2 && found.one_share >= 0.05;
    if (counts && (survey.method == HoldOut::thinning || are_rare)) {
      options.beta = kullback_leibler;
      if (options.solver == Solver::cd) options.solver = Solver::automatic;
    }
  }
  if (survey.method == HoldOut::automatic) survey.method = HoldOut::blocks;
  survey.by_divergence = options.beta == kullback_leibler;
  return options;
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

// Scores `ranks`, which are this process's share of `all_ranks`.
template <class T>
Trials score_ranks(ProcessGroup& processes, const MatrixView<T>& V, const std::vector<Index>& ranks,
                   const std::vector<Index>& all_ranks, Options options, RankSurvey& survey) {
  if constexpr (std::is_same_v<T, float>) {
    if (options.device == Device::reference) {
      return score_ranks(processes, Widened(V).view(), ranks, all_ranks, options, survey);
    }
  }

  const auto host = make_cpu_backend<T>(options);
  ProcessGroup alone(options);
  const Problem<T> checked(*host, alone, V, options, false);
  options = choose_method(checked, options, survey);
  const Tempered<T> data(checked.V(), checked.scale(), options);
  const Scorer<T> scorer(data);
  std::optional<Thinning<T>> thinning;
  std::optional<BlockFolds<T>> blocks;
  Derived<T> tempered;
  MatrixView<T> training = V;
  if (survey.method == HoldOut::thinning) {
    training = thinning.emplace(data, scorer, options.seed).training();
  } else {
    blocks.emplace(data, scorer, options.seed);
    if (data.is_changed()) {
      tempered = data.copy();
      training = tempered.view();
    }
  }
  SweepProgress sweep(options, ranks);
  const auto on_blocks = [&](Index k, double training_error) {
    options.progress = sweep.callback(k, false);
    return blocks->held_out(k, for_scoring(options, training_error));
  };
  Trials trials{{1, {thinning ? thinning->rank_one() : on_blocks(1, 1)}}};
  // Large counts have a small relative error long before their divergence is small.
  const auto is_exact = [&](const Report& fit) {
    return survey.by_divergence ? fit.loss <= exact_share * scorer.shown(trials[1].held_out)
                                : fit.relative_error <= std::sqrt(exact_share);
  };

  // Nothing if it is cancelled.
  const auto fit_and_score = [&](Problem<T>& problem, Index k) -> std::optional<ScoredRank> {
    options.progress = sweep.callback(k, true);
    Ticker ticker(options);
    Pooler pooler(k, options.restarts, V.cols);
    Result<T> best{{}, {V.rows, k}, {k, V.cols}};
    const Report report = solve<T>(problem, static_cast<int>(k), options, {}, best.W.view(),
                                   best.H.view(), ticker, std::ref(pooler));
    if (sweep.ticker().cancelled()) return std::nullopt;
    ScoredRank scored{{trials[1].held_out, is_exact(report)},
                      mean_stability(std::move(pooler).finish(), options.threads, sweep.ticker()),
                      report.relative_error};
    if (k > 1) {
      scored.trial.held_out =
          thinning ? thinning->held_out(best) : on_blocks(k, report.relative_error);
    }
    if (sweep.ticker().cancelled()) return std::nullopt;
    return scored;
  };
  Journal* journal = options.journal;
  std::optional<JobName> job;
  std::optional<RankJournal> of_restarts;
  if (journal != nullptr) {
    job.emplace(checked, options).add(thinning ? "thinning" : "blocks");
    options.journal = &of_restarts.emplace(*journal);
  }
  const auto recall_or_score = [&](Problem<T>& problem, Index k) {
    if (!job) return fit_and_score(problem, k);
    const std::string name = job->of(k, "rank");
    auto scored = from_record<ScoredRank>(journal->find(name));
    if (scored && scored->trial.held_out.size() == trials[1].held_out.size()) return scored;
    scored = fit_and_score(problem, k);
    if (!scored) return scored;
    journal->keep(name, to_record(*scored));
    of_restarts->withdraw_restarts();
    return scored;
  };

  const Index highest = all_ranks.back();
  on_device<T>(
      processes, training, share_of_work(training, all_ranks, processes.size(), options), options,
      {}, [&](std::unique_ptr<Backend<T>> backend, const WhyCpu& why) {
        const auto entered = backend->enter();
        survey.gpu_failure = why.gpu_failure;
        require_room(fit_room(*backend, training, highest, options) +
                         Pooler::room(highest, options.restarts, V.cols),
                     fmt::format("the fits at k = {}", highest));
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
          if (sweep.ticker().cancelled()) break;
          const std::optional<ScoredRank> scored = recall_or_score(problem, *k);
          if (!scored) break;
          trials[*k] = scored->trial;
          const double error = scored->training_error;
          survey.scores.push_back({*k, scorer.shown(scored->trial.held_out), scored->stability,
                                   error, smaller(bounds[*k - 1], error)});
          sweep.finish_rank(*k);
          if (journal != nullptr) journal->rank_finished(survey);
        }
      });
  survey.cancelled = sweep.ticker().cancelled();
  return trials;
}

// Every process gets the scores that any of them finished.
void share_scores(ProcessGroup& processes, const std::vector<Index>& ranks, RankSurvey& survey,
                  Trials& trials) {
  constexpr Index figures = 6;
  DenseMatrix<double> table(std::ssize(ranks), figures + std::ssize(trials[1].held_out));
  for (const RankScore& score : survey.scores) {
    const Index row = std::lower_bound(ranks.begin(), ranks.end(), score.k) - ranks.begin();
    const Trial& trial = trials[score.k];
    const std::array line{1.0,
                          score.held_out,
                          score.stability,
                          score.training_error,
                          score.svd_error,
                          trial.is_exact ? 1.0 : 0.0};
    std::copy(line.begin(), line.end(), &table(row, 0));
    std::ranges::copy(trial.held_out, &table(row, figures));
  }
  processes.sum(table.values);
  survey.cancelled = processes.any(survey.cancelled);
  survey.scores.clear();
  for (Index row = 0; row < table.rows; ++row) {
    const double* line = &table(row, 0);
    if (line[0] == 0) continue;
    survey.scores.push_back({ranks[row], line[1], line[2], line[3], line[4]});
    trials[ranks[row]] = {GroupLosses(line + figures, line + table.cols), line[5] > 0};
  }
}

template <class T>
RankSurvey survey_ranks(const MatrixView<T>& V, std::vector<Index> ranks, Options options,
                        HoldOut method) {
  ProcessGroup processes(options);
  options.communicator = nullptr;
  RankSurvey survey{.method = method};
  processes.guard([&] {
    put_in_order(ranks);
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
    Trials trials = score_ranks(processes, V, own, ranks, options, survey);
    share_scores(processes, ranks, survey, trials);
    recommend(survey, trials);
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
