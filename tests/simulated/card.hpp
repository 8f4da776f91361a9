// Which GPU the simulated devices pose as.
#pragma once

#include <array>
#include <cstddef>

namespace simulated {

// What a block may have on any card without opting in.
inline constexpr std::size_t default_shared_bytes = 48 << 10;

struct Card {
  int major;
  int minor;
  int multiprocessors;
  int threads_a_multiprocessor;
  int blocks_a_multiprocessor;
  int shared_bytes_a_block;  // for a kernel that opts in
  int shared_bytes_a_multiprocessor;
  int reserved_bytes_a_block;          // of shared memory, for CUDA's own use
  int on_chip_bytes;                   // a multiprocessor's L1 and shared memory together
  std::array<int, 10> carve_outs_kib;  // the sizes that shared memory's part of that can have
  int l2_bytes;
  int ptx_version = 10 * major + minor;  // what the kernels were compiled for
};

// Turing with one multiprocessor, so that small inputs already go round the grid-stride loops.
constexpr Card small_card() {
  return {.major = 7,
          .minor = 5,
          .multiprocessors = 1,
          .threads_a_multiprocessor = 1024,
          .blocks_a_multiprocessor = 16,
          .shared_bytes_a_block = 64 << 10,
          .shared_bytes_a_multiprocessor = 64 << 10,
          .reserved_bytes_a_block = 0,
          .on_chip_bytes = 96 << 10,
          .carve_outs_kib = {32, 64},
          .l2_bytes = 4 << 20};
}

constexpr Card hopper_card(int multiprocessors = 132) {
  return {.major = 9,
          .minor = 0,
          .multiprocessors = multiprocessors,
          .threads_a_multiprocessor = 2048,
          .blocks_a_multiprocessor = 32,
          .shared_bytes_a_block = 227 << 10,
          .shared_bytes_a_multiprocessor = 228 << 10,
          .reserved_bytes_a_block = 1 << 10,
          .on_chip_bytes = 256 << 10,
          .carve_outs_kib = {0, 8, 16, 32, 64, 100, 132, 164, 196, 228},
          .l2_bytes = 50 << 20};
}

// At first the one that CUNMF_SIMULATED_CARD names: "small", which is the default, "hopper", or
// "hopper:N" for N multiprocessors.
Card card();

// Both devices are this card while it lives. Make it before any back end, since those keep what
// they have read of the card.
class UseCard {
 public:
  explicit UseCard(const Card& chosen);
  UseCard(const UseCard&) = delete;
  UseCard& operator=(const UseCard&) = delete;
  ~UseCard();

 private:
  Card before_;
};

// The most dynamic shared memory that a launch of this kernel may ask for on the current device.
std::size_t shared_bytes_allowed(const void* kernel);

}  // namespace simulated
