// What the command needs of MPI. It is a module of its own, so that the command runs without MPI.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <cunmf/communicator.hpp>

namespace cunmf::cli {

/// The processes that a launcher started. Destroying it waits for all of them.
class World {
 public:
  virtual ~World() = default;

  virtual Communicator& communicator() = 0;
  [[nodiscard]] virtual int rank_on_node() const = 0;
  virtual void sum_on_node(std::span<int> values) = 0;

  virtual void send(std::span<const std::byte> bytes, int to) = 0;
  virtual void receive(std::span<std::byte> bytes, int from) = 0;

  /// Whether every process has called this within the time, whatever else is in flight.
  virtual bool meet_within(double seconds) = 0;
  /// Ends every process.
  virtual void abort(int exit_code) = 0;
};

}  // namespace cunmf::cli

extern "C" CUNMF_API void cunmf_join_world(std::unique_ptr<cunmf::cli::World>& world);
