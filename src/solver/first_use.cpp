#include "solver/first_use.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <set>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "backends.hpp"
#include "solver/comparison.hpp"
#include "solver/run.hpp"
#include "solver/svd.hpp"
#include "solver/workload.hpp"

namespace cunmf {
namespace {

// Ranks up to each power of two share their kernels, and so do all above 128.
constexpr int largest_trial_rank = 132;
// The third is the first whose extrapolation rests on an extrapolated one.
constexpr Index trial_iterations = 3;

class CheckedPaths {
 public:
  static CheckedPaths& instance() {
    static CheckedPaths paths;
    return paths;
  }

  bool contains(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    return has_all_ || paths_.contains(path);
  }
  void insert(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    paths_.insert(path);
  }
  void reset(bool has_all) {
    const std::scoped_lock lock(mutex_);
    paths_.clear();
    has_all_ = has_all;
  }

 private:
  std::mutex mutex_;
  std::set<std::string> paths_;
  bool has_all_ = false;
};

// A small fit that takes a call's path.
struct Trial {
  Format format;
  int k;
  Options options;

  // Both are above k, or the fit would be exact, and rounding would pick among its solutions.
  [[nodiscard]] Index rows() const { return k + 35; }
  [[nodiscard]] Index cols() const { return k + 22; }
  [[nodiscard]] int fits() const { return static_cast<int>(options.restarts); }

  [[nodiscard]] std::string path() const {
    return fmt::format("{} {} {} {} {} {} {} {} {}", static_cast<int>(format),
                       std::bit_ceil(static_cast<unsigned>(std::max(k, 4))),
                       Loss(options.beta).kind(), static_cast<int>(options.solver),
                       static_cast<int>(options.missing), static_cast<int>(options.order),
                       options.allow_tf32, options.fixed_components > 0, fits());
  }
};

// Until V has been read it is not known whether it has a NaN, and restarts end with a single fit.
std::vector<Trial> trials_for(Format format, int k, const Options& asked) {
  const int rank = std::min(k, largest_trial_rank);
  Trial trial{format,
              rank,
              {.solver = asked.solver,
               .beta = std::clamp(asked.beta, -1.0, 3.0),
               .init = Init::random,
               .order = asked.order,
               .max_iterations = trial_iterations,
               .tolerance = 0,
               .fixed_components = asked.fixed_components == k ? rank : 0,
               .gpu = asked.gpu,
               .threads = 1,
               .stream = asked.stream,
               .allocator = asked.allocator,
               .allow_tf32 = asked.allow_tf32}};
  const bool absent = format != Format::dense && asked.missing == Missing::ignore_absent;
  std::vector<Missing> treatments;
  if (!absent) treatments.push_back(Missing::error);
  if (asked.missing != Missing::error && asked.solver != Solver::cd) {
    treatments.push_back(absent ? Missing::ignore_absent : Missing::ignore);
  }
  std::vector<Trial> trials;
  for (const Missing missing : treatments) {
    trial.options.missing = missing;
    for (Index fits = 1; fits <= std::min<Index>(asked.restarts, 2); ++fits) {
      trial.options.restarts = fits;
      trials.push_back(trial);
    }
  }
  return trials;
}

// The trial's V on the host. A sparse one has a full first row and column, as text nearly has.
template <class T>
class TrialMatrix {
 public:
  explicit TrialMatrix(const Trial& trial) : format_(trial.format) {
    entries_.rows = format_ == Format::csc ? trial.cols() : trial.rows();
    entries_.cols = format_ == Format::csc ? trial.rows() : trial.cols();
    entries_.offsets = {0};
    for (Index row = 0, position = 0; row < entries_.rows; ++row) {
      for (std::int32_t col = 0; col < entries_.cols; ++col, ++position) {
        if (format_ != Format::dense && row > 0 && col > 0 && uniform_at(0, position) > 0.3)
          continue;
        const bool lost = trial.options.missing == Missing::ignore && uniform_at(1, position) < 0.1;
        entries_.indices.push_back(col);
        entries_.values.push_back(static_cast<T>(lost ? NAN : 0.25 + uniform_at(2, position)));
      }
      entries_.offsets.push_back(std::ssize(entries_.values));
    }
  }

  [[nodiscard]] MatrixView<T> view() const {
    if (format_ == Format::dense)
      return dense(entries_.values.data(), entries_.rows, entries_.cols);
    return format_ == Format::csr ? entries_.view() : entries_.view().transposed();
  }

 private:
  Format format_;
  SparseMatrix<T> entries_;
};

struct Figures {
  const char* name;
  std::vector<double> values;
};

// Unlike the factors themselves, this is well determined.
template <class T>
std::vector<double> model_of(Fitter<T>& fitter, const Trial& trial, int fit) {
  DenseMatrix<T> W(trial.rows(), trial.k);
  DenseMatrix<T> H(trial.k, trial.cols());
  fitter.batch.write(W.view(), H.view(), fit);
  DenseMatrix<double> model(W.rows, H.cols);
  for (Index i = 0; i < W.rows; ++i) {
    for (Index l = 0; l < W.cols; ++l) {
      for (Index j = 0; j < H.cols; ++j) model(i, j) += double{W(i, l)} * H(l, j);
    }
  }
  return std::move(model.values);
}

// Each stage of a fit, for a fixed number of passes, so that no stop rule can tell devices apart.
template <class T>
std::vector<Figures> run_trial(Backend<T>& backend, const Trial& trial, const MatrixView<T>& V) {
  const Options& options = trial.options;
  const bool both_sides = options.fixed_components == 0;
  const auto entered = backend.enter();
  ProcessGroup alone(options);
  Ticker ticker(options);
  Problem<T> problem(backend, alone, V, options, both_sides);
  std::vector<Figures> found;
  if (both_sides && trial.fits() == 1 && options.missing == Missing::error) {
    found.push_back({"the singular values",
                     rough_svd(problem, 2, svd_width(V.rows, V.cols, 2), 0, ticker).values});
  }

  Starter<T> starter(problem, trial.k, options, {}, ticker);
  Fitter<T> fitter(problem, options, trial.k, trial.fits(), starter.scales());
  for (int fit = 0; fit < trial.fits(); ++fit) starter.fill(fitter.batch, fit, fit, ticker);
  fitter.begin();
  fitter.iterate(trial_iterations);
  const std::vector<FitState> states = fitter.batch.poll();
  for (int fit = 0; fit < trial.fits(); ++fit) {
    fitter.reporter.check(states[fit], fit);
    if (states[fit].iterations != trial_iterations)
      throw DeviceError("it lost count of iterations");
    std::vector<double> losses = fitter.reporter.history(states[fit], fit);
    losses.push_back(fitter.reporter.loss(states[fit].gain));
    found.push_back({"the iterations' losses", std::move(losses)});
    found.push_back({"WH after the iterations", model_of(fitter, trial, fit)});
  }
  if (trial.fits() > 1) return found;

  fitter.rows.iterate(fitter.rows.begin());
  Report report;
  fitter.reporter.measure(fitter.batch.poll().front(), report);
  found.push_back({"WH after a transform", model_of(fitter, trial, 0)});
  found.push_back({"the final loss", {report.loss}});
  found.push_back({"the relative error", {report.relative_error}});
  return found;
}

template <class T>
void compare_with_cpu(const Trial& trial) {
  const TrialMatrix<T> V(trial);
  const auto expected = run_trial(*make_cpu_backend<T>(trial.options), trial, V.view());
  const double tolerance = gpu_tolerance<T>(trial.k, trial.options);
  for (std::unique_ptr<Backend<T>>& gpu : make_trial_backends<T>(trial.options)) {
    const std::vector<Figures> found = run_trial(*gpu, trial, V.view());
    gpu.reset();
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double apart = relative_distance(found[i].values, expected[i].values);
      if (apart <= tolerance) continue;
      throw DeviceError(fmt::format("it differs from the CPU in {} by a share of {:.2g}",
                                    expected[i].name, apart));
    }
  }
}

}  // namespace

template <class T>
void check_first_use(const Backend<T>& backend, const MatrixView<T>& V, int k,
                     const Options& options) {
  if (backend.memory() == Memory::host) return;
  for (const Trial& trial : trials_for(V.format, k, options)) {
    const std::string path = fmt::format("{} {} {}", backend.name(), sizeof(T), trial.path());
    if (CheckedPaths::instance().contains(path)) continue;
    try {
      compare_with_cpu<T>(trial);
    } catch (const OutOfDeviceMemory&) {
      throw;
    } catch (const Error& error) {  // the input is sound, so a refusal is the GPU's fault too
      throw DeviceError(
          fmt::format("{} failed a small trial fit: {}", backend.name(), error.what()));
    }
    CheckedPaths::instance().insert(path);
  }
}

template <class T>
std::size_t first_use_bytes(const Backend<T>& backend, const MatrixView<T>& V, int k,
                            const Options& options) {
  std::size_t most = 0;
  if (backend.memory() == Memory::host) return most;
  for (const Trial& trial : trials_for(V.format, k, options)) {
    const TrialMatrix<T> small(trial);
    for (const auto& gpu : make_trial_backends<T>(trial.options)) {
      most = std::max(most, single_fit_bytes(*gpu, small.view(), trial.k, trial.options));
    }
  }
  return most;
}

void forget_checked_paths() {
  CheckedPaths::instance().reset(false);
}

void trust_all_paths() {
  CheckedPaths::instance().reset(true);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CUNMF_INSTANTIATE(T)                                                                   \
  template void check_first_use(const Backend<T>&, const MatrixView<T>&, int, const Options&); \
  template std::size_t first_use_bytes(const Backend<T>&, const MatrixView<T>&, int, const Options&)
// NOLINTEND(bugprone-macro-parentheses)
CUNMF_INSTANTIATE(float);
CUNMF_INSTANTIATE(double);

}  // namespace cunmf
