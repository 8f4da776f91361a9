// The finished restarts of one call: the best so far, and what its journal keeps of them.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/ticker.hpp"
#include "solver/fitter.hpp"
#include "solver/job_name.hpp"

namespace cunmf {

// Where a fit stopped, on the host, and in the caller's scale apart from `objective`.
template <class T>
struct Restart {
  Index number = 0;
  FitStatus status = FitStatus::running;
  double objective = 0;
  Report report;     // the loss, iterations, history and prior
  std::vector<T> W;  // these two are row-major, and empty where nobody needs them
  std::vector<T> H;

  // Without the factors.
  static Restart of(Index number, Fitter<T>& fitter, int fit, const FitState& state);

  // A checkpoint's layout.
  static void fields(auto& self, const auto& visit) {
    visit(self.status);
    visit(self.objective);
    visit(self.report.loss);
    visit(self.report.iterations);
    visit(self.report.history);
    visit(self.report.noise);
    for (auto* prior : {&self.report.prior_w, &self.report.prior_h}) {
      for (auto* list : {&prior->mean, &prior->strength, &prior->blur}) visit(*list);
    }
    visit(self.W);
    visit(self.H);
  }
};

// Is shown each finished restart with its H, in any order. A GPU is checked at the end, so what it
// has seen may be used only once the call has returned.
template <class T>
using RestartVisitor = std::function<void(const Restart<T>&)>;

// What a call wants of its restarts.
template <class T>
struct Harvest {
  bool best_factors = true;
  RestartVisitor<T> each;
};

template <class T>
class RestartLog {
 public:
  // Takes in whatever the journal has of this job.
  RestartLog(Problem<T>& problem, int k, const Options& options, const Start<T>& start,
             Harvest<T> harvest, Ticker& ticker);

  // The restarts that there was no record of, in order.
  [[nodiscard]] const std::vector<Index>& to_do() const { return to_do_; }
  void add(Index number, Fitter<T>& fitter, int fit, const FitState& state, bool is_cancelled);
  // For a device that has turned out to be faulty.
  void withdraw();

  // The least objective, and the earliest among equals.
  [[nodiscard]] const Restart<T>& best() const { return best_; }
  [[nodiscard]] const std::vector<double>& losses() const { return losses_; }

 private:
  [[nodiscard]] std::string name_of(Index number) const;
  [[nodiscard]] bool beats_best(const Restart<T>& restart) const;
  [[nodiscard]] std::optional<Restart<T>> recall(Index number) const;
  void resume(Ticker& ticker);
  void count(Restart<T> restart, bool is_resumed);

  Problem<T>& problem_;
  int k_;
  Journal* journal_;
  Harvest<T> harvest_;
  std::optional<JobName> name_;
  std::vector<Index> to_do_;
  std::vector<double> losses_;
  Restart<T> best_{.number = -1};
};

}  // namespace cunmf
