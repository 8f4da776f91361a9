// Which GPU the simulated devices pose as.
#pragma once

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
  int on_chip_bytes;  // a multiprocessor's L1 and shared memory together
  int l2_bytes;
};

// Turing with one multiprocessor, so that small inputs already go round the grid-stride loops.
constexpr Card small_card() {
  return {7, 5, 1, 1024, 16, 64 << 10, 64 << 10, 96 << 10, 4 << 20};
}

constexpr Card hopper_card(int multiprocessors = 132) {
  return {9, 0, multiprocessors, 2048, 32, 227 << 10, 228 << 10, 256 << 10, 50 << 20};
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
