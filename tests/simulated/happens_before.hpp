// Which earlier accesses of a kernel are ordered before what the running thread does next.
//
// Within a block that takes a barrier, or __syncwarp within a warp. Any other order is made by a
// fence, which vouches for all that its thread is ordered after. Word of a fence travels by
// barriers, by __syncwarp, and from each atomic to the later ones on the same address.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "threads.hpp"

namespace simulated {

// The clock advances at each synchronization, and starts above zero.
struct Moment {
  std::uint32_t time = 0;
  std::uint32_t block = 0;
  std::uint32_t thread = 0;
};

class HappensBefore {
 public:
  explicit HappensBefore(unsigned threads_a_block);

  void start_block(unsigned block);
  void sync_warp(unsigned warp);
  void sync_block();
  void fence(unsigned thread);
  void atomic(unsigned thread, std::uintptr_t address, bool shared);

  [[nodiscard]] Moment now(unsigned thread) const { return {clock_, block_, thread}; }

  bool precedes(const Moment& earlier, unsigned thread) {
    return view_of(thread).covers(earlier) || is_vouched_for(earlier, known_[thread]);
  }

 private:
  // What one thread is ordered after without help from any fence.
  struct View {
    Moment moment;
    std::uint32_t warp_synced = 0;
    std::uint32_t block_synced = 0;

    [[nodiscard]] bool covers(const Moment& other) const {
      if (other.block != moment.block) return false;
      return other.time < block_synced ||
             (other.thread / lanes == moment.thread / lanes && other.time < warp_synced) ||
             (other.thread == moment.thread && other.time <= moment.time);
    }
  };

  // A set of fences, as a position in `nodes_`. Zero is the empty set.
  using Fences = std::uint32_t;

  // The union of two older sets and, unless its time is zero, one more fence.
  struct Node {
    View fence;
    Fences parts[2] = {};
    std::uint32_t latest = 0;  // the time of its last fence
    std::uint64_t last_search = 0;
  };

  [[nodiscard]] View view_of(unsigned thread) const {
    return {now(thread), warp_synced_[thread / lanes], block_synced_};
  }

  Fences add(const View& fence, Fences a, Fences b);
  Fences unite(Fences a, Fences b);
  void share(unsigned first_thread, unsigned count);
  bool is_vouched_for(const Moment& earlier, Fences fences);

  std::uint32_t clock_ = 1;
  std::uint32_t block_ = 0;
  std::uint32_t block_synced_ = 0;
  std::vector<std::uint32_t> warp_synced_;
  std::vector<Fences> known_;  // by each thread of the block
  std::unordered_map<std::uintptr_t, Fences> at_global_, at_shared_;
  std::vector<Node> nodes_{1};
  std::vector<Fences> queue_;
  std::uint64_t searches_ = 0;
};

}  // namespace simulated
