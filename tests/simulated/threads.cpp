// Runs a kernel's threads as fibers, one block at a time.
//
// A thread runs until it reaches a shuffle or a barrier, and a warp until all its lanes reach a
// barrier. So a missing barrier reads stale data in one order or another.
#include "threads.hpp"

#include <fmt/core.h>
#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <array>
#include <boost/context/detail/fcontext.hpp>
#include <cstring>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/cuda/ptx.cuh"
#include "machine.hpp"
#include "observer.hpp"
#include "order.hpp"

extern "C" {
uint3 simulated_thread_index, simulated_block_index, simulated_block_size, simulated_grid_size;
}

namespace cunmf::gpu {

// The most that any card gives a block, and room for a guard band.
alignas(128) double2
    block_memory[simulated::hopper_card().shared_bytes_a_multiprocessor / sizeof(double2)];

}  // namespace cunmf::gpu

namespace simulated {
namespace {

// Boost's bare switch, with the sanitizer told of it by hand. Its sanitizer-aware fibers use
// ucontext, which makes a system call at every switch.
namespace context = boost::context::detail;

constexpr std::size_t stack_bytes = 128 << 10;

struct Stack {
  const void* bottom = nullptr;
  std::size_t bytes = 0;
};

void announce_switch([[maybe_unused]] void** saved, [[maybe_unused]] const Stack& to) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(saved, to.bottom, to.bytes);
#endif
}

void complete_switch([[maybe_unused]] void* saved, [[maybe_unused]] Stack* from) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(saved, from != nullptr ? &from->bottom : nullptr,
                                  from != nullptr ? &from->bytes : nullptr);
#endif
}

// A switch between fibers whose exception flags differ takes several times as long on x86. So all
// start with every flag raised.
void raise_floating_point_flags() {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x3fU);
#endif
}

enum class Stop { finished, at_exchange, at_warp_barrier, at_barrier, trapped };

// Runs one thread after another, on a stack that is kept for the life of the process.
class Fiber {
 public:
  // Unequal sizes keep the stacks' tops out of one cache set.
  explicit Fiber(std::size_t index)
      : bytes_(stack_bytes + index % 64 * 320), memory_(new char[bytes_]) {
    restart();
  }

  void restart() {
    ASAN_UNPOISON_MEMORY_REGION(memory_.get(), bytes_);
    own_ = context::make_fcontext(memory_.get() + bytes_, bytes_, &Fiber::serve);
  }

  void resume(const std::function<void()>& thread) {
    thread_ = &thread;
    void* saved = nullptr;
    announce_switch(&saved, {memory_.get(), bytes_});
    own_ = context::jump_fcontext(own_, this).fctx;
    complete_switch(saved, nullptr);
  }

  void pause(Stop reason, int at_line) {
    stop = reason;
    line = at_line;
    void* saved = nullptr;
    announce_switch(&saved, scheduler_stack_);
    scheduler_ = context::jump_fcontext(scheduler_, nullptr).fctx;
    complete_switch(saved, &scheduler_stack_);
  }

  Stop stop = Stop::finished;
  int line = 0;
  ThreadState state;

 private:
  static void serve(context::transfer_t entry) {
    auto& fiber = *static_cast<Fiber*>(entry.data);
    complete_switch(nullptr, &fiber.scheduler_stack_);
    fiber.scheduler_ = entry.fctx;
    for (;;) {
      fiber.state = {{fiber.memory_.get(), fiber.bytes_}};
      (*fiber.thread_)();
      if (running_launch().starts_early && !fiber.state.has_waited) {
        trap("a thread that may start early and never waits for earlier kernels");
      }
      fiber.pause(Stop::finished, 0);
    }
  }

  std::size_t bytes_;
  std::unique_ptr<char[]> memory_;
  context::fcontext_t own_ = nullptr;
  context::fcontext_t scheduler_ = nullptr;
  Stack scheduler_stack_;
  const std::function<void()>* thread_ = nullptr;
};

struct Place {
  Stop stop;
  int line;

  bool operator==(const Place&) const = default;
  [[nodiscard]] bool is_in_warp() const {
    return stop == Stop::at_exchange || stop == Stop::at_warp_barrier;
  }
};

class Scheduler {
 public:
  bool run_grid(const Launch& launch) {
    launch_ = launch;
    order_ = next_order(launch.blocks(), warps_in(launch.block.x), lanes);
    observers_ = observers_for(launch_);
    simulated_grid_size = {launch.grid.x, launch.grid.y, 1};
    simulated_block_size = {launch.block.x, 1, 1};
    raise_floating_point_flags();
    while (fibers_.size() < launch.block.x) fibers_.emplace_back(new Fiber(fibers_.size()));
    auto* shared = reinterpret_cast<char*>(cunmf::gpu::block_memory);
    const std::size_t used = launch.shared_bytes;
    constexpr std::size_t guard = 256;
    for (const unsigned block : order_.blocks) {
      for (const auto& observer : observers_) observer->start_block(block);
      simulated_block_index = {block % launch.grid.x, block / launch.grid.x, 0};
      std::memset(shared, poison, used + guard);
      ASAN_POISON_MEMORY_REGION(shared + used, guard);
      run_block();
      ASAN_UNPOISON_MEMORY_REGION(shared + used, guard);
      if (std::count(shared + used, shared + used + guard, char(poison)) != long(guard)) {
        problem_ = "a write past the block's shared memory";
      }
      if (problem_ != nullptr) return abandon();
    }
    for (const auto& observer : std::exchange(observers_, {})) observer->finish_grid();
    return true;
  }

  void trap(const char* what) {
    problem_ = what;
    running_->pause(Stop::trapped, 0);
  }

  // A lane may post its next word before the others have read this one, hence two sets.
  const std::uint64_t* exchange(std::uint64_t word, int line) {
    std::uint64_t* words = words_[round_ % 2].data();
    words[simulated_thread_index.x % lanes] = word;
    running_->pause(Stop::at_exchange, line);
    return words;
  }

  void sync_warp(int line) { running_->pause(Stop::at_warp_barrier, line); }

  bool barrier(bool vote, int line) {
    next_verdict_ = next_verdict_ || vote;
    running_->pause(Stop::at_barrier, line);
    return verdict_;
  }

  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] const Observers& observers() const { return observers_; }
  ThreadState& thread() { return running_->state; }

 private:
  bool abandon() {
    fault(fmt::format("{} (in the kernel at {:#x}, with CUNMF_SIMULATED_SEED={})",
                      std::exchange(problem_, nullptr), offset_in_program(launch_.kernel),
                      order_seed()));
    observers_.clear();
    for (const auto& fiber : fibers_) fiber->restart();
    return false;
  }

  void run_block() {
    for (;;) {
      verdict_ = std::exchange(next_verdict_, false);
      Place place{};
      for (const unsigned warp : order_.warps) {
        const Place reached = run_warp(warp);
        if (problem_ != nullptr) return;
        if (warp != order_.warps.front() && reached != place) {
          problem_ = "a barrier that not every thread of the block reaches";
          return;
        }
        place = reached;
      }
      if (place.stop != Stop::at_barrier) return;
      for (const auto& observer : observers_) observer->pass_barrier();
    }
  }

  Place run_warp(unsigned warp) {
    Place place{};
    do {
      place = run_lanes(warp * lanes);
      if (problem_ != nullptr) break;
      for (const auto& observer : observers_) {
        observer->warp_stopped(warp, place.stop == Stop::at_warp_barrier);
      }
    } while (place.is_in_warp());
    return place;
  }

  // Each lane of a warp, to its next stop.
  Place run_lanes(unsigned first) {
    const unsigned count = std::min(lanes, launch_.block.x - first);
    ++round_;
    watching = !observers_.empty();
    std::optional<Place> place;
    for (const unsigned lane : order_.lanes) {
      if (lane >= count) continue;
      simulated_thread_index.x = first + lane;
      running_ = fibers_[first + lane].get();
      running_->resume(launch_.thread);
      if (problem_ != nullptr) break;
      const Place reached{running_->stop, running_->line};
      if (reached != place.value_or(reached) || (reached.is_in_warp() && count < lanes)) {
        problem_ = "a shuffle or barrier that not every lane of the warp reaches";
        break;
      }
      place = reached;
    }
    watching = false;
    return place.value_or(Place{});
  }

  std::vector<std::unique_ptr<Fiber>> fibers_;
  Fiber* running_ = nullptr;
  Launch launch_{};  // a copy in static memory, where reads of it are not taken for the kernel's
  Order order_;
  Observers observers_;
  bool verdict_ = false;  // of the last barrier
  bool next_verdict_ = false;
  std::array<std::uint64_t, lanes> words_[2] = {};
  unsigned round_ = 0;
  const char* problem_ = nullptr;
};

Scheduler scheduler;

bool is_within_limits(const cudaLaunchConfig_t& config) {
  const dim3 grid = config.gridDim;
  const dim3 block = config.blockDim;
  return grid.x >= 1 && grid.x <= INT32_MAX && grid.y >= 1 && grid.y <= 65535 && grid.z == 1 &&
         block.x >= 1 && block.x <= 1024 && block.y == 1 && block.z == 1;
}

void check_mask(unsigned mask) {
  if (mask != 0xffffffffU) trap("only whole-warp masks are simulated");
}

bool starts_early(const cudaLaunchConfig_t& config) {
  return std::any_of(config.attrs, config.attrs + config.numAttrs, [](const auto& attribute) {
    return attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
           attribute.val.programmaticStreamSerializationAllowed != 0;
  });
}

}  // namespace

void trap(const char* what) {
  scheduler.trap(what);
  __builtin_unreachable();
}

const std::uint64_t* exchange(unsigned mask, std::uint64_t word, int line) {
  check_mask(mask);
  return scheduler.exchange(word, line);
}

void sync_warp(unsigned mask, int line) {
  check_mask(mask);
  scheduler.sync_warp(line);
}

bool barrier(bool vote, int line) {
  return scheduler.barrier(vote, line);
}

const Launch& running_launch() {
  return scheduler.launch();
}

const Observers& running_observers() {
  return scheduler.observers();
}

ThreadState& running_thread() {
  return scheduler.thread();
}

bool is_shared_memory(const void* pointer, std::size_t bytes) {
  const auto* shared = reinterpret_cast<const char*>(cunmf::gpu::block_memory);
  const auto* first = static_cast<const char*>(pointer);
  return first >= shared && first + bytes <= shared + running_launch().shared_bytes;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel,
                   std::initializer_list<const void*> pointers, std::function<void()> thread) {
  const auto held = lock();
  load_kernel(kernel);
  if (!is_within_limits(config)) return fault("a launch beyond the limits on grids and blocks");
  if (config.dynamicSmemBytes > shared_bytes_allowed(kernel)) {
    return fault("a launch beyond the limits on shared memory that its kernel has opted in to");
  }
  for (const void* pointer : pointers) {
    if (pointer != nullptr && !is_device_memory(pointer, 0)) {
      return fault("a kernel argument that does not point to this GPU's memory");
    }
  }
  ++running_counts().launches;
  Launch queued{
      kernel, config.gridDim,   config.blockDim, config.dynamicSmemBytes, starts_early(config),
      card(), std::move(thread)};
  return enqueue_kernel(kernel, config.stream,
                        [queued = std::move(queued)] { return scheduler.run_grid(queued); });
}

}  // namespace simulated

void cunmf::gpu::wait_for_earlier_kernels() {
  simulated::running_thread().has_waited = true;
}
