// Gathers lanes' accesses into the requests that a warp would make, and counts what they cost.
//
// Lanes run one after another here. So between two stops of a warp, the nth time that each lane
// runs an instruction is taken for one request.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "caches.hpp"
#include "observer.hpp"

namespace simulated {
namespace {

struct Request {
  Access first;
  std::uint32_t active = 0;  // a bit for each lane
  std::array<std::uintptr_t, lanes> addresses;

  [[nodiscard]] bool has(unsigned lane) const { return (active >> lane & 1U) != 0; }
};

// There are 32 banks of 4-byte words. Wider accesses are served a half or a quarter of the warp at
// a time, and each part takes a pass for each distinct word in its busiest bank.
int bank_conflicts(const Request& request) {
  constexpr unsigned banks = 32;
  const unsigned width = std::max(request.first.bytes, 4U);
  const unsigned together = banks * 4 / width;
  int conflicts = 0;
  for (unsigned start = 0; start < lanes; start += together) {
    std::uintptr_t served[banks][lanes];
    int counts[banks] = {};
    int passes = 1;
    for (unsigned lane = start; lane < start + together; ++lane) {
      if (!request.has(lane)) continue;
      const std::uintptr_t item = request.addresses[lane] / width;
      std::uintptr_t* items = served[item % together];
      int& count = counts[item % together];
      if (std::find(items, items + count, item) == items + count) items[count++] = item;
      passes = std::max(passes, count);
    }
    conflicts += passes - 1;
  }
  return conflicts;
}

void append_lines(const Request& request, WarpTrace& trace) {
  const std::ptrdiff_t start = std::ssize(trace);
  for (unsigned lane = 0; lane < lanes; ++lane) {
    if (!request.has(lane)) continue;
    const std::uintptr_t address = request.addresses[lane];
    auto step =
        std::ranges::find(trace.begin() + start, trace.end(), address / line_bytes, &Step::line);
    if (step == trace.end()) {
      step = trace.insert(step, {address / line_bytes, 0, request.first.operation});
    }
    step->sectors |= 1U << (address % line_bytes / sector_bytes);
  }
  trace.back().ends_request = true;
}

class TrafficCounter final : public Observer {
 public:
  TrafficCounter(const Launch& launch, Watch& watch)
      : launch_(launch),
        watch_(watch),
        traces_(launch.blocks(), BlockTrace(warps_in(launch.block.x))) {}

  void start_block(unsigned block) override { block_ = &traces_[block]; }

  void see(const Access& access) override {
    if (!(access.shared ? watch_.what.banks : watch_.what.sectors)) return;
    const unsigned lane = threadIdx.x % lanes;
    Instruction& instruction =
        instructions_[std::uint64_t{access.instruction} << 8U | access.bytes << 1U | access.shared];
    if (instruction.requests.empty()) in_use_.push_back(&instruction);
    const unsigned repeat = instruction.repeats[lane]++;
    if (repeat == instruction.requests.size()) {
      instruction.requests.push_back(requests_.size());
      requests_.push_back({access});
    }
    Request& request = requests_[instruction.requests[repeat]];
    request.active |= 1U << lane;
    request.addresses[lane] = access.address;
  }

  void warp_stopped(unsigned warp, bool /*orders_memory*/) override {
    for (const Request& request : requests_) {
      if (request.first.shared) {
        ++watch_.traffic.shared_requests;
        watch_.traffic.bank_conflicts += bank_conflicts(request);
      } else {
        append_lines(request, (*block_)[warp]);
      }
    }
    requests_.clear();
    for (Instruction* instruction : in_use_) {
      instruction->repeats = {};
      instruction->requests.clear();
    }
    in_use_.clear();
  }

  void pass_barrier() override {
    for (WarpTrace& trace : *block_) trace.push_back({.is_barrier = true});
  }

  void finish_grid() override { count_sectors(launch_, traces_, watch_.traffic); }

 private:
  // Since the warp's last stop.
  struct Instruction {
    std::array<unsigned, lanes> repeats{};
    std::vector<std::size_t> requests;  // positions in requests_
  };

  const Launch& launch_;
  Watch& watch_;
  std::vector<BlockTrace> traces_;
  BlockTrace* block_ = nullptr;
  std::unordered_map<std::uint64_t, Instruction> instructions_;
  std::vector<Instruction*> in_use_;
  std::vector<Request> requests_;
};

}  // namespace

std::unique_ptr<Observer> make_traffic_counter(const Launch& launch, Watch& watch) {
  return std::make_unique<TrafficCounter>(launch, watch);
}

}  // namespace simulated
