// A Report's fields under their names in fit.json, which Python's reports share.
#pragma once

#include <cunmf/result.hpp>

namespace cunmf::io {

// Calls field(name, member) for each that is always there. It serves both writing and reading.
template <class ReportType, class Field>
void report_fields(ReportType& report, Field field) {
  field("loss", report.loss);
  field("objective", report.objective);
  field("relative_error", report.relative_error);
  field("iterations", report.iterations);
  field("stop_reason", report.stop_reason);
  field("dead_components", report.dead_components);
  field("device", report.device);
  field("device_reason", report.device_reason);
  field("processes", report.processes);
  field("seconds", report.seconds);
  field("best_restart", report.best_restart);
  field("restart_losses", report.restart_losses);
  field("history", report.history);
}

// The same for those that only a fit with a prior has.
template <class ReportType, class Field>
void learnt_fields(ReportType& report, Field field) {
  field("noise", report.noise);
  field("prior_w", report.prior_w);
  field("prior_h", report.prior_h);
}

template <class PriorType, class Field>
void prior_fields(PriorType& prior, Field field) {
  field("mean", prior.mean);
  field("strength", prior.strength);
  field("blur", prior.blur);
}

inline bool has_prior(const Report& report) {
  return !report.prior_w.empty() || !report.prior_h.empty();
}

}  // namespace cunmf::io
