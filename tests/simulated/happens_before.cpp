#include "happens_before.hpp"

#include <algorithm>

namespace simulated {

HappensBefore::HappensBefore(unsigned threads_a_block)
    : warp_synced_(warps_in(threads_a_block)), known_(threads_a_block) {}

void HappensBefore::start_block(unsigned block) {
  block_ = block;
  block_synced_ = ++clock_;
  std::ranges::fill(known_, 0);
  at_shared_.clear();
}

void HappensBefore::sync_warp(unsigned warp) {
  warp_synced_[warp] = ++clock_;
  share(warp * lanes, lanes);
}

void HappensBefore::sync_block() {
  block_synced_ = ++clock_;
  share(0, known_.size());
}

void HappensBefore::fence(unsigned thread) {
  known_[thread] = add(view_of(thread), known_[thread], 0);
  ++clock_;
}

void HappensBefore::atomic(unsigned thread, std::uintptr_t address, bool shared) {
  Fences& left_there = (shared ? at_shared_ : at_global_)[address];
  known_[thread] = left_there = unite(left_there, known_[thread]);
}

HappensBefore::Fences HappensBefore::add(const View& fence, Fences a, Fences b) {
  const std::uint32_t latest = std::max({fence.moment.time, nodes_[a].latest, nodes_[b].latest});
  nodes_.push_back({fence, {a, b}, latest});
  return nodes_.size() - 1;
}

HappensBefore::Fences HappensBefore::unite(Fences a, Fences b) {
  return a == 0 || b == 0 || a == b ? std::max(a, b) : add({}, a, b);
}

void HappensBefore::share(unsigned first_thread, unsigned count) {
  const std::span group = std::span(known_).subspan(first_thread, count);
  Fences all = 0;
  Fences last = 0;
  for (const Fences own : group) {
    if (own != last) all = unite(all, last = own);
  }
  std::ranges::fill(group, all);
}

// Breadth first, since the fence that is wanted is mostly behind the thread's last atomic.
bool HappensBefore::is_vouched_for(const Moment& earlier, Fences fences) {
  if (nodes_[fences].latest < earlier.time) return false;
  ++searches_;
  queue_.assign(1, fences);
  for (std::size_t i = 0; i < queue_.size(); ++i) {
    const Node& node = nodes_[queue_[i]];
    if (node.fence.covers(earlier)) return true;
    for (const Fences part : node.parts) {
      if (nodes_[part].latest < earlier.time || nodes_[part].last_search == searches_) continue;
      nodes_[part].last_search = searches_;
      queue_.push_back(part);
    }
  }
  return false;
}

}  // namespace simulated
