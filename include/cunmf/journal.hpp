// Hearing of a long call's finished fits as they come, and resuming from them.
#pragma once

#include <string>
#include <string_view>

#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>

namespace cunmf {

struct RankSurvey;

struct FinishedFit {
  Index k = 0;
  Index restart = 0;  ///< from 0
  Index iterations = 0;
  double loss = 0;
  bool is_resumed = false;  ///< an earlier call did the work
};

/// Serves restarts, a consensus and the choice of k, on the calling thread. Each process has its
/// own. This one does nothing; CheckpointFolder, in cunmf/checkpoint.hpp, keeps records on disk.
class CUNMF_API Journal {
 public:
  virtual ~Journal() = default;

  virtual void fit_finished(const FinishedFit& /*fit*/) {}
  /// The survey's last score is new. It has no recommendation yet.
  virtual void rank_finished(const RankSurvey& /*so_far*/) {}

  /// A name is letters, digits and hyphens, and depends on the data and options. An empty record
  /// withdraws an earlier one.
  virtual void keep(const std::string& /*name*/, std::string_view /*record*/) {}
  /// Exactly what was kept under that name, or nothing.
  virtual std::string find(const std::string& /*name*/) { return {}; }
};

}  // namespace cunmf
