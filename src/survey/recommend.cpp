#include "survey/recommend.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cunmf {
namespace {

// Real data has ever fainter structure, so a component must earn its place. Its price is the lesser
// of these shares: on text nearly all of the loss is left, and on precise data nearly none.
constexpr double share_of_gain = 0.005;
constexpr double share_of_rest = 0.1;

constexpr double plateau_errors = 2;  // standard errors

double total(const GroupLosses& losses) {
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

// Of the difference between the totals. Pairing the groups cancels the noise that both share.
double standard_error(const GroupLosses& a, const GroupLosses& b) {
  const auto groups = static_cast<double>(a.size());
  const double mean = (total(a) - total(b)) / groups;
  double norm = 0;
  for (std::size_t group = 0; group < a.size(); ++group) {
    norm = std::hypot(norm, a[group] - b[group] - mean);
  }
  return groups > 1 ? norm * std::sqrt(groups / (groups - 1)) : 0;
}

}  // namespace

void recommend(RankSurvey& survey, const Trials& trials) {
  const auto losses = [&](Index k) -> const GroupLosses& { return trials.at(k).held_out; };
  survey.rule = "the least ";
  survey.rule += survey.by_divergence ? "KL divergence" : "squared error";
  survey.rule += survey.method == HoldOut::thinning ? " on a held-out fifth of the counts"
                                                    : " on held-out blocks";
  survey.rule += ", with a small price on each component";
  // Past an exact fit, held-out error may still fall, but only because some rows' components span
  // less than the whole's do.
  std::vector<Index> ranks;
  bool is_capped = false;
  double least = HUGE_VAL;
  for (const RankScore& score : survey.scores) {
    ranks.push_back(score.k);
    least = std::min(least, total(losses(score.k)));
    is_capped = trials.at(score.k).is_exact;
    if (is_capped) break;
  }
  if (ranks.empty()) return;
  if (is_capped) survey.rule += ", up to the first k that fits exactly";

  // Where no rank gains anything, rounding must not choose among them.
  const double gain = std::max(1e-4 * least, total(losses(1)) - least);
  const double price = std::min(share_of_gain * gain, share_of_rest * least);
  const auto cost = [&](Index k) { return total(losses(k)) + price * static_cast<double>(k); };
  const auto best = std::ranges::min_element(ranks, {}, cost);
  const auto does_well = [&](Index k) {
    return cost(k) <= cost(*best) + plateau_errors * standard_error(losses(k), losses(*best));
  };
  survey.best = *best;
  survey.plateau_first =
      *std::find_if_not(std::make_reverse_iterator(best), ranks.rend(), does_well).base();
  survey.plateau_last = *std::prev(std::find_if_not(best + 1, ranks.end(), does_well));
  survey.at_edge = (best + 1 == ranks.end() && !is_capped) || (best == ranks.begin() && *best > 1);
}

}  // namespace cunmf
