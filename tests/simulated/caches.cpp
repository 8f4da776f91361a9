#include "caches.hpp"

#include <algorithm>
#include <bit>
#include <list>
#include <unordered_map>

namespace simulated {
namespace {

// Fully associative, and least recently used. It fetches only the sectors that are asked for, and
// writes go through it without taking a line.
class L1 {
 public:
  explicit L1(std::size_t lines) : capacity_(lines) {}

  void take(const Step& step, Traffic& traffic) {
    const int sectors = std::popcount(step.sectors);
    switch (step.operation) {
      case Operation::fence:  // nvcc follows one with CCTL.IVALL
        lines_.clear();
        places_.clear();
        break;
      case Operation::write:
      case Operation::atomic:
        traffic.sectors_written += sectors;
        break;
      case Operation::read_past_l1:
        traffic.sectors_read += sectors;
        break;
      default:
        traffic.sectors_read += fetch(step);
    }
  }

 private:
  struct Line {
    std::uintptr_t number;
    std::uint8_t sectors;
  };

  // Returns how many sectors were missing.
  int fetch(const Step& step) {
    const auto [place, is_new] = places_.try_emplace(step.line);
    if (is_new) {
      if (lines_.size() == capacity_) {
        places_.erase(lines_.back().number);
        lines_.pop_back();
      }
      place->second = lines_.insert(lines_.end(), {step.line, 0});
    }
    const auto line = place->second;
    const bool leaves_first = step.operation == Operation::read_streaming;
    lines_.splice(leaves_first ? lines_.end() : lines_.begin(), lines_, line);
    const std::uint8_t missing = step.sectors & ~line->sectors;
    line->sectors |= missing;
    return std::popcount(missing);
  }

  std::size_t capacity_;
  std::list<Line> lines_;  // the last is the next to go
  std::unordered_map<std::uintptr_t, std::list<Line>::iterator> places_;
};

class ResidentBlock {
 public:
  explicit ResidentBlock(const BlockTrace& trace) : left_(trace.begin(), trace.end()) {}

  [[nodiscard]] bool is_done() const {
    return std::ranges::all_of(left_, [](const auto& steps) { return steps.empty(); });
  }

  // A request from each warp that is not at a barrier. If all are, they pass it.
  void advance(L1& cache, Traffic& traffic) {
    bool moved = false;
    for (std::span<const Step>& steps : left_) {
      if (steps.empty() || steps.front().is_barrier) continue;
      moved = true;
      for (bool ended = false; !ended; steps = steps.subspan(1)) {
        cache.take(steps.front(), traffic);
        ended = steps.front().ends_request;
      }
    }
    if (moved || is_done()) return;
    for (std::span<const Step>& steps : left_) steps = steps.subspan(1);
  }

 private:
  std::vector<std::span<const Step>> left_;  // for each warp
};

struct Multiprocessor {
  L1 cache;
  std::vector<ResidentBlock> blocks;
};

struct Occupancy {
  std::size_t blocks;
  std::size_t l1_lines;
};

// Registers may allow fewer blocks, but only nvcc knows how many a kernel takes.
Occupancy occupancy_of(const Launch& launch) {
  const Card& card = launch.card;
  int blocks = std::min<int>(card.blocks_a_multiprocessor,
                             card.threads_a_multiprocessor / lanes / warps_in(launch.block.x));
  int shared_bytes = 0;
  if (launch.shared_bytes > 0) {
    const int each = static_cast<int>(launch.shared_bytes) + card.reserved_bytes_a_block;
    blocks = std::min(blocks, card.shared_bytes_a_multiprocessor / each);
    shared_bytes = blocks * each;
  }
  const int carved_out = *std::ranges::find_if(card.carve_outs_kib,
                                               [=](int kib) { return kib << 10 >= shared_bytes; });
  return {std::size_t(blocks), std::size_t(card.on_chip_bytes - (carved_out << 10)) / line_bytes};
}

}  // namespace

void count_sectors(const Launch& launch, const std::vector<BlockTrace>& blocks, Traffic& traffic) {
  const Occupancy occupancy = occupancy_of(launch);
  std::vector<Multiprocessor> multiprocessors(launch.card.multiprocessors,
                                              {L1(occupancy.l1_lines), {}});
  auto waiting = blocks.begin();
  for (std::size_t done = 0; done < blocks.size();) {
    for (std::size_t slot = 0; slot < occupancy.blocks; ++slot) {
      for (Multiprocessor& each : multiprocessors) {
        if (waiting != blocks.end() && each.blocks.size() == slot) {
          each.blocks.emplace_back(*waiting++);
        }
      }
    }
    for (Multiprocessor& each : multiprocessors) {
      for (ResidentBlock& block : each.blocks) block.advance(each.cache, traffic);
      done += std::erase_if(each.blocks, [](const auto& block) { return block.is_done(); });
    }
  }
}

}  // namespace simulated
