// Watching kernels' loads and stores, to find races and to count traffic.
#pragma once

namespace simulated {

// Why this build cannot see loads and stores, or null if it can.
const char* why_not_watchable();

struct Watched {
  bool races = false;  // a race is a fault
  bool sectors = false;
  bool banks = false;
};

inline constexpr int sector_bytes = 32;

// Of kernels alone: cuBLAS, Thrust and copies are not seen.
struct Traffic {
  long sectors_read = 0;  // from L2 by the multiprocessors
  long sectors_written = 0;
  long shared_requests = 0;  // a warp's loads and stores in shared memory
  long bank_conflicts = 0;   // the extra passes that those take

  [[nodiscard]] long l2_bytes() const { return sector_bytes * (sectors_read + sectors_written); }
};

// Watches the kernels that run while it lives, which is when their stream is waited for. Outside
// any, CUNMF_SIMULATED_RACES=1 looks for races. Throws if this build cannot see accesses.
class Watch {
 public:
  explicit Watch(const Watched& watched);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  const Watched what;
  Traffic traffic;

 private:
  Watch* outer_;
};

}  // namespace simulated
