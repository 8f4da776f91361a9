#include "cli/processes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <numeric>

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cunmf/system.hpp>

#include "cli/console.hpp"
#include "core/cores.hpp"
#include "core/dense_views.hpp"
#include "core/platform.hpp"
#include "core/process_group.hpp"
#include "io/text.hpp"

namespace cunmf::cli {
namespace {

// A shell of `srun --pty` hands its step's variables to every command typed there. Tasks that srun
// starts in any other way have no terminal.
bool is_in_srun_shell() {
  const char* task = std::getenv("SLURM_TASK_PID");
  if (task != nullptr && io::to_number(task) == ::getpid()) return false;
  const int terminal = ::open("/dev/tty", O_RDONLY | O_CLOEXEC);
  return terminal >= 0 && ::close(terminal) == 0;
}

double launched_processes() {
  const char* wanted = std::getenv("CUNMF_MPI");
  if (wanted != nullptr && std::string_view(wanted) == "0") return 1;
  // Open MPI; MPICH and its kin; Slurm's srun.
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* count = std::getenv(name)) return io::to_number(count).value_or(1);
  }
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  return tasks == nullptr || is_in_srun_shell() ? 1 : io::to_number(tasks).value_or(1);
}

// A process that only inherited a launcher's variables waits in MPI_Init for ever, or is ended by
// it with no call back. So a child watches, and names the way out.
class StartWatcher {
 public:
  explicit StartWatcher(double launched) {
    const std::string advice =
        fmt::format("the environment says that a launcher started {} processes; {}\n", launched,
                    how_to_run_apart);
    const std::string slow = "note: still waiting for MPI: " + advice;
    const std::string failed = "cunmf: MPI did not start: " + advice;
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) return;
    ::fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    child_ = ::fork();
    if (child_ == 0) {
      ::close(ends[1]);
      std::signal(SIGINT, SIG_DFL);
      std::signal(SIGTERM, SIG_IGN);  // which the launcher sends as soon as the parent has gone
      pollfd parent{.fd = ends[0], .events = POLLIN};
      if (::poll(&parent, 1, patience_milliseconds) == 0) std::fputs(slow.c_str(), stderr);
      ::poll(&parent, 1, -1);
      std::fputs(failed.c_str(), stderr);
      ::_exit(0);
    }
    ::close(ends[0]);
    alive_ = ends[1];
  }
  StartWatcher(const StartWatcher&) = delete;
  StartWatcher& operator=(const StartWatcher&) = delete;
  ~StartWatcher() {
    if (child_ > 0 && ::kill(child_, SIGKILL) == 0) ::waitpid(child_, nullptr, 0);
    ::close(alive_);
  }

 private:
  static constexpr int patience_milliseconds = 10'000;
  pid_t child_ = -1;
  int alive_ = -1;  // closes when this process ends
};

[[noreturn]] void refuse_launch(double launched, std::string_view why) {
  throw InvalidOption(
      fmt::format("a launcher started {} processes, but {}; run one process, or build cunmf from "
                  "source where the launcher's MPI is installed, or {}",
                  launched, why, how_to_run_apart));
}

// The module lies beside the library in a build tree, an installed tree and a wheel.
std::unique_ptr<World> load_world(double launched) {
  const std::filesystem::path library = library_that_holds(reinterpret_cast<void*>(&system_info));
  const auto path = library.parent_path() / CUNMF_MPI_MODULE;
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // MPI's plug-ins need its symbols
  void* join = module == nullptr ? nullptr : dlsym(module, "cunmf_join_world");
  if (join == nullptr) {
    refuse_launch(launched, fmt::format("this cunmf has no MPI support ({})", dlerror()));
  }
  std::unique_ptr<World> world;
  const StartWatcher watcher(launched);
  reinterpret_cast<decltype(&cunmf_join_world)>(join)(world);
  // Under another MPI's launcher, each process believes that it is alone.
  if (world->communicator().size() != launched) {
    refuse_launch(launched, fmt::format("cunmf's MPI sees {}", world->communicator().size()));
  }
  return world;
}

// Each core is divided among the processes that may run on it, however the launcher bound them, and
// a quota among all those of the node.
int own_cores(World& world) {
  const std::vector<int> usable = usable_cpus();
  std::vector<int> users(most_cpus + 1);
  for (const int cpu : usable) users[cpu] = 1;
  users.back() = 1;
  world.sum_on_node(users);
  double cores = 1e-6;  // so that three thirds make one
  for (const int cpu : usable) cores += 1.0 / users[cpu];
  cores = std::min(cores, std::ceil(cpu_quota()) / users.back());
  return std::clamp(static_cast<int>(cores), 1, default_threads());
}

}  // namespace

Processes::Processes() : processes_(std::make_unique<ProcessGroup>(Options{})) {}
Processes::~Processes() = default;

void Processes::join() {
  const double launched = launched_processes();
  if (!(launched > 1)) return;
  world_ = load_world(launched);
  processes_ = std::make_unique<ProcessGroup>(Options{.communicator = &world_->communicator()});
  cores_ = own_cores(*world_);
  if (!is_first()) silence_notes();
}

bool Processes::is_first() const {
  return processes_->index() == 0;
}

Share Processes::share(bool by_columns) const {
  return {processes_->index(), processes_->size(), by_columns};
}

void Processes::place(Options& options) const {
  if (!world_) return;
  options.communicator = &world_->communicator();
  if (options.threads == 0) options.threads = cores_;
  if (options.gpu >= 0 || options.device == Device::cpu) return;
  const auto gpus = static_cast<int>(system_info().gpus.size());
  if (gpus > 0) options.gpu = world_->rank_on_node() % gpus;
}

void Processes::together(const std::function<void()>& work) {
  processes_->guard(work);
}

void Processes::sum(std::span<double> values) {
  processes_->sum(values);
}

void Processes::require_same(std::string_view what, std::span<const double> values) {
  processes_->require_same(what, values);
}

template <class T>
void Processes::gather(DenseMatrix<T>& rows) {
  if (!world_) return;
  const std::vector<double> counts = processes_->gather(std::array{static_cast<double>(rows.rows)});
  const auto total = static_cast<Index>(std::accumulate(counts.begin(), counts.end(), 0.0));
  if (is_first()) rows.values.resize(total * rows.cols);
  processes_->checkpoint();
  if (!is_first()) {
    world_->send(std::as_bytes(std::span(rows.values)), 0);
    rows = {};
    return;
  }
  for (int from = 1; from < processes_->size(); ++from) {
    const auto count = static_cast<Index>(counts[from]);
    const auto place = std::span(rows.values).subspan(rows.rows * rows.cols, count * rows.cols);
    world_->receive(std::as_writable_bytes(place), from);
    rows.rows += count;
  }
}

template <class T>
void Processes::gather_columns(DenseMatrix<T>& columns) {
  if (!world_) return;
  const auto transpose = [&] {
    DenseMatrix<T> turned(columns.cols, columns.rows);
    copy_on_host(turned.view(), columns.view().transposed());
    columns = std::move(turned);
  };
  transpose();
  gather(columns);
  transpose();
}

void Processes::fail(const std::function<void()>& tell, int exit_code) {
  constexpr double patience_seconds = 5;
  // Once one process has left with an error, the launcher signals the rest. That is no
  // interruption.
  silence_notes();
  const bool alone = world_ && !world_->meet_within(patience_seconds);
  if (alone || is_first()) tell();
  if (alone) world_->abort(exit_code);
}

template void Processes::gather(DenseMatrix<float>&);
template void Processes::gather(DenseMatrix<double>&);
template void Processes::gather_columns(DenseMatrix<float>&);
template void Processes::gather_columns(DenseMatrix<double>&);

}  // namespace cunmf::cli
