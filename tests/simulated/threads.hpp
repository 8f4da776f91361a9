// What the built-ins need to know of the kernel that is running.
#pragma once

#include <cuda_runtime.h>

#include <array>
#include <span>
#include <vector>

#include "card.hpp"

namespace simulated {

inline constexpr unsigned lanes = 32;

constexpr unsigned warps_in(unsigned threads) {
  return (threads + lanes - 1) / lanes;
}

struct Launch {
  const void* kernel;
  dim3 grid;
  dim3 block;
  std::size_t shared_bytes;
  bool starts_early;  // before the kernels ahead of it in the stream have ended
  Card card;
  std::function<void()> thread;

  [[nodiscard]] std::size_t blocks() const { return std::size_t{grid.x} * grid.y; }
};

struct ThreadState {
  std::span<const char> stack;
  bool has_waited = false;  // for earlier kernels
};

const Launch& running_launch();
ThreadState& running_thread();

// Whether all these bytes lie in the running block's shared memory.
bool is_shared_memory(const void* pointer, std::size_t bytes);

}  // namespace simulated
