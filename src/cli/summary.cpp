// What the commands that fit print when they are done.
#include <cmath>

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "io/report_fields.hpp"

namespace cunmf::cli {
namespace {

std::string figure(double value) {
  return std::isnan(value) ? "-" : fmt::format("{:#.4g}", value);
}

}  // namespace

void print_summary(const Report& report, Index k, const Options& options) {
  const auto line = [](const char* name, const std::string& value) {
    fmt::print("  {:<16} {}\n", name, value);
  };
  line("device", report.device_reason.empty()
                     ? report.device
                     : fmt::format("{} ({})", report.device, report.device_reason));
  const std::string time = fmt::format(" in {:.2f} s", report.seconds);
  if (options.restarts > 1) line("restarts", fmt::format("{}{}", options.restarts, time));
  line("iterations", fmt::format("{}{}", report.iterations, options.restarts > 1 ? "" : time));
  const bool cut_short = report.stop_reason == StopReason::iteration_limit && options.tolerance > 0;
  line("stopped", fmt::format("{}{}", to_string(report.stop_reason),
                              cut_short ? ", before converging; raise --max-iter" : ""));
  line("loss", fmt::format("{:.7g}", report.loss));
  line("relative error", figure(report.relative_error));
  if (report.svd_relative_error) {
    line("SVD's error", figure(*report.svd_relative_error) + ", which no fit of this rank beats");
  }
  if (io::has_prior(report)) {
    line(
        "prior",
        options.beta == frobenius
            ? fmt::format("learnt for missing entries; expect a root mean square error of about {}",
                          figure(std::sqrt(report.noise)))
            : fmt::format("learnt for missing entries; expect a mean loss of about {}",
                          figure(report.noise / 2)));
  }
  line("dead components",
       fmt::format("{} of {}{}", report.dead_components, k,
                   report.dead_components > 0 ? "; try a smaller k or weaker penalties" : ""));
}

std::string survey_heading(const RankSurvey& survey) {
  return fmt::format("{:>5} {:>16} {:>10} {:>15} {:>10}\n", "k",
                     survey.by_divergence ? "held-out KL" : "held-out error", "stability",
                     "training error", "SVD bound");
}

std::string survey_row(const RankScore& score) {
  return fmt::format("{:>5} {:>16.7g} {:>10} {:>15} {:>10}\n", score.k, score.held_out,
                     figure(score.stability), figure(score.training_error),
                     figure(score.svd_error));
}

void print_recommendation(const RankSurvey& survey) {
  fmt::print("\nrecommended k: {}\nnearly as good: {} to {}\nrule: {}\n", survey.best,
             survey.plateau_first, survey.plateau_last, survey.rule);
  if (survey.at_edge) fmt::print("The best k is at the edge of the range; try a wider one.\n");
}

}  // namespace cunmf::cli
