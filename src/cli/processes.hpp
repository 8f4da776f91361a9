// The processes of this run: one, or those of mpirun.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include <cunmf/options.hpp>
#include <cunmf/read.hpp>

#include "cli/world.hpp"

namespace cunmf {
class ProcessGroup;
}

namespace cunmf::cli {

inline constexpr const char* how_to_run_apart =
    "set CUNMF_MPI=0 if each process is meant to work alone, with its own -o";

class Processes {
 public:
  Processes();
  ~Processes();

  /// Loads MPI if the environment says that a launcher started several processes.
  void join();

  [[nodiscard]] bool is_first() const;
  [[nodiscard]] Share share(bool by_columns) const;
  /// Sets the communicator, and this process's share of its node's cores and GPUs.
  void place(Options& options) const;

  /// If `work` throws in one process, all throw its error. A call of the library does the same by
  /// itself, and stays outside. The calls that follow belong inside.
  void together(const std::function<void()>& work);
  void sum(std::span<double> values);
  void require_same(std::string_view what, std::span<const double> values);
  /// Every process's rows in the first, and none in the others.
  template <class T>
  void gather(DenseMatrix<T>& rows);
  template <class T>
  void gather_columns(DenseMatrix<T>& columns);

  /// Calls `tell` in the first process if all are failing. One that fails alone calls it itself,
  /// and ends the others.
  void fail(const std::function<void()>& tell, int exit_code);

 private:
  std::unique_ptr<World> world_;
  std::unique_ptr<ProcessGroup> processes_;
  int cores_ = 0;
};

}  // namespace cunmf::cli
