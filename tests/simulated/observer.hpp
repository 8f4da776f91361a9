// What the scheduler and the built-ins tell those who watch a kernel.
#pragma once

#include <memory>
#include <vector>

#include "threads.hpp"
#include "watch.hpp"

namespace simulated {

// By the running thread, to shared or global memory.
struct Access {
  std::uintptr_t address;
  unsigned bytes;
  Operation operation;
  bool shared;
  std::uint32_t instruction;  // its offset in the program's file
};

// Blocks run one at a time, and within a block each warp runs on to the next barrier.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void start_block(unsigned block) = 0;
  virtual void see(const Access& access) = 0;
  // All the warp's lanes have stopped. Only at __syncwarp does that order their accesses.
  virtual void warp_stopped(unsigned warp, bool orders_memory) = 0;
  virtual void pass_barrier() = 0;
  virtual void finish_grid() {}
};

using Observers = std::vector<std::unique_ptr<Observer>>;

// None unless someone is watching.
Observers observers_for(const Launch& launch);
const Observers& running_observers();

std::unique_ptr<Observer> make_race_detector(const Launch& launch);
std::unique_ptr<Observer> make_traffic_counter(const Launch& launch, Watch& watch);

// As addr2line takes it.
std::uint32_t offset_in_program(const void* code);

}  // namespace simulated
