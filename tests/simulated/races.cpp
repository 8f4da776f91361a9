// Finds two accesses to the same bytes, one of them a write, that nothing puts in order. It goes by
// what the kernel guarantees and not by what happened, so a race shows whichever access ran first.
#include <fmt/core.h>

#include <string>
#include <unordered_map>

#include "happens_before.hpp"
#include "observer.hpp"

namespace simulated {
namespace {

struct Record {
  Moment moment;  // at time zero if there was no such access
  std::uint32_t instruction = 0;
  Operation operation = Operation::read;

  [[nodiscard]] bool exists() const { return moment.time != 0; }
};

// Of reads that are in no order among themselves, the first and the last stand for the rest.
struct History {
  Record write;
  Record reads[2];
};

// A history for each word, or for each byte of a page where less than a word has been touched.
class Shadow {
 public:
  std::span<History> histories(std::uintptr_t address, unsigned bytes) {
    Page& page = pages_[address / page_bytes];
    if (page.empty()) page.resize(page_bytes / word_bytes);
    if ((address | bytes) % word_bytes != 0 && page.size() < page_bytes) page = by_bytes(page);
    const unsigned grain = page.size() == page_bytes ? 1 : word_bytes;
    const std::size_t first = address % page_bytes / grain;
    return {page.data() + first, std::min<std::size_t>(bytes / grain, page.size() - first)};
  }

 private:
  static constexpr unsigned page_bytes = 256;
  static constexpr unsigned word_bytes = 4;
  using Page = std::vector<History>;

  static Page by_bytes(const Page& words) {
    Page bytes(page_bytes);
    for (unsigned i = 0; i < page_bytes; ++i) bytes[i] = words[i / word_bytes];
    return bytes;
  }

  std::unordered_map<std::uintptr_t, Page> pages_;
};

bool writes(Operation operation) {
  return operation == Operation::write || operation == Operation::atomic;
}

std::string describe(const Record& record) {
  const char* what = record.operation == Operation::atomic ? "an atomic"
                     : writes(record.operation)            ? "a write"
                                                           : "a read";
  return fmt::format("{} by thread {} of block {} at {:#x}", what, record.moment.thread,
                     record.moment.block, record.instruction);
}

const char* parties(const Moment& a, const Moment& b) {
  if (a.block != b.block) return "blocks";
  return a.thread / lanes != b.thread / lanes ? "warps" : "lanes";
}

class RaceDetector final : public Observer {
 public:
  explicit RaceDetector(const Launch& launch) : order_(launch.block.x) {}

  void start_block(unsigned block) override {
    order_.start_block(block);
    shared_ = {};
  }

  void warp_stopped(unsigned warp, bool orders_memory) override {
    if (orders_memory) order_.sync_warp(warp);
  }

  void pass_barrier() override { order_.sync_block(); }

  void see(const Access& access) override {
    if (access.operation == Operation::fence) return order_.fence(threadIdx.x);
    if (access.operation == Operation::atomic) {
      order_.atomic(threadIdx.x, access.address, access.shared);
    }
    const Record record{order_.now(threadIdx.x), access.instruction, access.operation};
    Shadow& shadow = access.shared ? shared_ : global_;
    for (History& history : shadow.histories(access.address, access.bytes)) {
      if (const Record* rival = add(history, record)) object(*rival, record, access.shared);
    }
  }

 private:
  bool is_unordered(const Record& earlier) {
    return earlier.exists() && !order_.precedes(earlier.moment, threadIdx.x);
  }

  // Returns the earlier access that this one races with, if any.
  const Record* add(History& history, const Record& record) {
    const bool both_atomic =
        record.operation == Operation::atomic && history.write.operation == Operation::atomic;
    if (!both_atomic && is_unordered(history.write)) return &history.write;
    if (writes(record.operation)) {
      for (const Record& read : history.reads) {
        if (is_unordered(read)) return &read;
      }
      history = {record};
      return nullptr;
    }
    if (record.operation == Operation::read_constant && history.write.exists()) {
      trap("__ldg of data that the same kernel has written");
    }
    if (!is_unordered(history.reads[0])) history.reads[0] = history.reads[1];
    history.reads[1] = record;
    return nullptr;
  }

  // trap() unwinds nothing, so the message cannot be a local.
  [[noreturn]] void object(const Record& earlier, const Record& later, bool shared) {
    message_ = fmt::format("a race between {} in {} memory: {}, and {}",
                           parties(earlier.moment, later.moment), shared ? "shared" : "global",
                           describe(earlier), describe(later));
    trap(message_.c_str());
  }

  HappensBefore order_;
  Shadow shared_;
  Shadow global_;
  std::string message_;
};

}  // namespace

std::unique_ptr<Observer> make_race_detector(const Launch& launch) {
  return std::make_unique<RaceDetector>(launch);
}

}  // namespace simulated
