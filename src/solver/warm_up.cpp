#include "solver/warm_up.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "solver/audit.hpp"
#include "solver/merge.hpp"
#include "solver/nndsvd.hpp"
#include "solver/tall_algebra.hpp"
#include "solver/workload.hpp"

namespace cunmf {
namespace {

constexpr Index short_iterations = 12;
constexpr Index multiplicative_iterations = 30;
constexpr int most_revivals = 8;
// In multiply-adds. The fewer the other rows, the longer they take to be heard.
constexpr double evening_work = 2e9;

template <class T>
class WarmUp {
 public:
  WarmUp(Problem<T>& problem, int k, const Options& options, FactorScales scales, Ticker& ticker)
      : problem_(problem),
        backend_(problem.backend()),
        k_(k),
        rank_(warm_up_rank(problem.total_rows(), problem.V().cols, k)),
        options_(options),
        scales_(scales),
        ticker_(ticker) {
    options_.restarts = 1;
  }

  FactorPair<T> run() {
    if (problem_.missing() != Missing::error) return from_random();
    const int width = std::max(rank_, svd_width(problem_.total_rows(), problem_.V().cols, k_));
    Svd<T> svd = rough_svd(problem_, rank_, width, options_.seed, ticker_);
    if (options_.beta != frobenius || !is_lopsided(svd)) return from_svd(std::move(svd));

    // Under Frobenius the other rows cannot pull H away from where the huge ones first put it. KL
    // weighs them far more evenly.
    options_.beta = kullback_leibler;
    options_.alpha_w = options_.alpha_h = 0;
    options_.tolerance = 1e-8;
    const double work = static_cast<double>(problem_.summary().positive) * k_;
    return improved(from_svd(std::move(svd)), workload(k_),
                    std::lround(std::clamp(evening_work / work, 300.0, 20'000.0)));
  }

 private:
  [[nodiscard]] Workload workload(int k) const {
    return workload_for(backend_.padding(), options_, problem_.missing(), k, 1);
  }

  // Newton's steps are too greedy at first, and end in worse minima.
  [[nodiscard]] Workload first_order() const {
    Workload work = workload(rank_);
    work.by_newton = false;
    return work;
  }

  FactorPair<T> from_svd(Svd<T> svd) {
    const Workload work = first_order();
    options_.max_iterations = work.by_coordinates ? short_iterations : multiplicative_iterations;
    Fitter<T> fitter(problem_, options_, work, scales_);
    fill_from_svd(fitter.batch, 0, svd, work.by_coordinates ? Init::nndsvd : Init::nndsvdar,
                  options_.seed);
    svd = {};
    return merge_down(fitter);
  }

  // The prior must have had its say before the merge, or wild components would count the most.
  FactorPair<T> from_random() {
    FactorPair<T> factors;
    for (const Side side : {Side::w, Side::h}) {
      TallBuffer<T>& factor = factors[static_cast<int>(side)];
      factor = {backend_, side == Side::w ? problem_.V().rows : problem_.V().cols, rank_};
      backend_.fill(
          factor.columns(0, rank_), {},
          random_fills(problem_, side, rank_, options_.seed, even_entry(problem_, rank_)).data());
    }
    if (options_.beta != frobenius)
      factors = improved(std::move(factors), first_order(), short_iterations / 2);
    if (!are_made(factors)) return {};
    options_.max_iterations = short_iterations;
    Fitter<T> fitter(problem_, options_, workload(rank_), scales_);
    take_factors(fitter.batch, 0, std::move(factors));
    return merge_down(fitter);
  }

  FactorPair<T> improved(FactorPair<T> factors, const Workload& work, Index iterations) {
    if (!are_made(factors)) return {};
    options_.max_iterations = iterations;
    Fitter<T> fitter(problem_, options_, work, scales_);
    take_factors(fitter.batch, 0, std::move(factors));
    FactorPair<T> made;
    if (iterate(fitter).status != FitStatus::not_finite) {
      for (const Side side : {Side::w, Side::h}) {
        TallBuffer<T>& factor = made[static_cast<int>(side)];
        factor = {backend_, fitter.batch.tall(side).rows, work.shape.k};
        backend_.copy_matrix(factor.columns(0, work.shape.k), fitter.batch.factor(side), 1);
      }
    }
    audit_half_steps(problem_, fitter, options_);
    return made;
  }

  // Whether a few rows or columns outweigh all the rest. A spectrum that only falls steeply, as
  // that of raw counts does, is no harm.
  bool is_lopsided(const Svd<T>& svd) {
    const auto end = svd.values.begin() + k_;
    const auto is_gap = [](double above, double below) { return below < 1e-2 * above; };
    if (std::adjacent_find(svd.values.begin(), end, is_gap) == end) return false;
    const Buffer<ValueSummary> found(backend_, 1);
    for (const Side side : {Side::w, Side::h}) {
      const TallBuffer<T>& vectors = side == Side::w ? svd.left : svd.right;
      const auto length =
          static_cast<double>(side == Side::w ? problem_.total_rows() : problem_.V().cols);
      const TallBuffer<T> part(backend_, vectors.in().rows, 1);
      for (const double sign : {1, -1}) {
        const ColumnFill keep{.scale = sign};
        backend_.fill(part.columns(0, 1), vectors.columns(0, 1), &keep);
        backend_.summarize(part.columns(0, 1), false, found.data());
        const double largest =
            problem_.processes().merge(download(backend_, found.data(), 1).front()).max;
        if (largest * largest > std::max(0.1, 10 / length)) return true;
      }
    }
    return false;
  }

  FitState iterate(Fitter<T>& fitter) {
    constexpr Index between_looks = 6;
    fitter.begin();
    FitState state;
    const Index pace = backend_.memory() == Memory::host ? 1 : between_looks;
    for (Index done = 0;
         done < options_.max_iterations && state.status == FitStatus::running && ticker_.tick();
         done += pace) {
      fitter.iterate(pace);
      state = fitter.batch.poll().front();
    }
    return state;
  }

  FactorPair<T> merge_down(Fitter<T>& fitter) {
    FactorPair<T> factors = fit_and_merge(fitter);
    audit_half_steps(problem_, fitter, options_);
    return factors;
  }

  FactorPair<T> fit_and_merge(Fitter<T>& fitter) {
    int most_distinct = 0;
    for (int revival = 0;; ++revival) {
      const FitState state = iterate(fitter);
      std::array grams{weighted_gram(fitter.batch, Side::w), weighted_gram(fitter.batch, Side::h)};
      const auto is_finite = [](const DenseMatrix<double>& gram) {
        return std::ranges::all_of(gram.values, is_valid<double>);
      };
      if (state.status == FitStatus::not_finite || !std::ranges::all_of(grams, is_finite))
        return {};
      Merger merger(std::move(grams));
      while (merger.count() > k_) merger.merge_next();

      // Even on noise a new component would gain about this much, so one that is worth less is dead
      // or a copy. It starts again, and may find what the others have left.
      const double spare =
          state.loss / static_cast<double>(std::min(problem_.total_rows(), problem_.V().cols));
      Merger distinct = merger;
      while (distinct.count() > 1 && distinct.next_cost() <= spare) distinct.merge_next();
      const bool is_exact =
          state.loss <= 1e-6 * fitter.batch.workload().loss.size_of(problem_.summary());
      if (distinct.count() == k_ || distinct.count() <= most_distinct || is_exact ||
          revival == most_revivals || ticker_.cancelled()) {
        return {merged(fitter.batch, merger, Side::w, k_),
                merged(fitter.batch, merger, Side::h, k_)};
      }
      most_distinct = distinct.count();
      revive(fitter.batch, distinct, revival);
    }
  }

  // Near its minimum a loss is about a sum of squares with weights of y^(beta - 2), and y about
  // its row's sum times its column's over the total.
  DenseMatrix<double> weighted_gram(FitBatch<T>& batch, Side side) {
    const Tall<const T> F = batch.tall(side).in();
    if (batch.workload().loss.is_quadratic()) return gram_of(problem_, side, F);
    const std::vector<double> totals = batch.totals(opposite(side));
    std::vector<T> sizes(rank_);
    const double total = problem_.summary().sum;
    for (int j = 0; j < rank_ && total > 0; ++j)
      sizes[j] = static_cast<T>(totals[sums_offset() + j] / std::sqrt(total));
    const TallBuffer<T> weighted(backend_, F.rows, rank_);
    backend_.weigh_rows(F, sizes.data(), (options_.beta - 2) / 2, weighted.out());
    return gram_of(problem_, side, weighted.in());
  }

  TallBuffer<T> merged(FitBatch<T>& batch, const Merger& merger, Side side, int cols) {
    TallBuffer<T> made(backend_, batch.tall(side).rows, cols);
    mix(backend_, batch.tall(side).in(), merger.mixer(side), made.out());
    return made;
  }

  void revive(FitBatch<T>& batch, const Merger& distinct, int revival) {
    for (const Side side : {Side::w, Side::h}) {
      std::vector<ColumnFill> fills =
          random_fills(problem_, side, rank_, mix_bits(options_.seed) + revival,
                       even_entry(problem_, rank_) / 10);
      std::fill_n(fills.begin(), distinct.count(), ColumnFill{.scale = 1});
      const TallBuffer<T> kept = merged(batch, distinct, side, rank_);
      backend_.fill(batch.factor(side), kept.columns(0, rank_), fills.data());
    }
  }

  Problem<T>& problem_;
  Backend<T>& backend_;
  int k_;
  int rank_;
  Options options_;
  FactorScales scales_;
  Ticker& ticker_;
};

}  // namespace

int warm_up_rank(Index rows, Index cols, int k) {
  const int spare = std::clamp((k + 1) / 2, 2, 32);
  const int most =
      k <= most_newton_rank ? most_newton_rank : k + spare;  // so that it has the same steps
  return static_cast<int>(std::min<Index>({k + spare, most, rows, cols}));
}

template <class T>
FactorPair<T> warm_up(Problem<T>& problem, int k, const Options& options, FactorScales scales,
                      Ticker& ticker) {
  const auto phase = problem.backend().mark("cunmf warm-up");
  return WarmUp<T>(problem, k, options, scales, ticker).run();
}

template FactorPair<float> warm_up(Problem<float>&, int, const Options&, FactorScales, Ticker&);
template FactorPair<double> warm_up(Problem<double>&, int, const Options&, FactorScales, Ticker&);

}  // namespace cunmf
