#include "watch.hpp"

#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "machine.hpp"
#include "observer.hpp"

// The linker's bounds on the program's code and static data.
extern "C" char __executable_start[], _end[];

namespace simulated {
namespace {

#ifdef SIMULATED_WATCHABLE
constexpr bool is_watchable = true;
#else
constexpr bool is_watchable = false;
#endif

Watch* innermost = nullptr;

bool environment_asks_for_races() {
  const char* setting = std::getenv("CUNMF_SIMULATED_RACES");
  return setting != nullptr && std::string_view(setting) == "1";
}

void demand_watchable() {
  if (why_not_watchable() != nullptr) throw std::logic_error(why_not_watchable());
}

// Locals, arguments, constants and threadIdx would all be in registers or constant memory.
bool is_private(const char* address) {
  const std::span<const char> stack = running_thread().stack;
  return (address >= stack.data() && address < stack.data() + stack.size()) ||
         (address >= +__executable_start && address < +_end);
}

}  // namespace

constinit thread_local bool watching __attribute__((tls_model("initial-exec"))) = false;

const char* why_not_watchable() {
  if (is_watchable) return nullptr;
  return "watching loads and stores needs GCC, and cannot be combined with AddressSanitizer";
}

Watch::Watch(const Watched& watched) : what(watched) {
  demand_watchable();
  const auto held = lock();
  outer_ = std::exchange(innermost, this);
}

Watch::~Watch() {
  const auto held = lock();
  innermost = outer_;
}

Observers observers_for(const Launch& launch) {
  static const bool always = environment_asks_for_races();
  const Watched what = innermost != nullptr ? innermost->what : Watched{.races = always};
  Observers observers;
  if (what.races) demand_watchable();
  if constexpr (is_watchable) {  // the observers are not built otherwise
    if (what.races) observers.push_back(make_race_detector(launch));
    if (what.sectors || what.banks) observers.push_back(make_traffic_counter(launch, *innermost));
  }
  return observers;
}

std::uint32_t offset_in_program(const void* code) {
  return static_cast<const char*>(code) - __executable_start;
}

void fence() {
  report(nullptr, 0, Operation::fence);
}

void observe(const void* address, unsigned bytes, Operation operation, const void* instruction) {
  const bool shared = is_shared_memory(address, bytes);
  if (!shared && is_private(static_cast<const char*>(address))) return;
  watching = false;  // the observers may share instrumented library code with the kernels
  if (!shared && operation != Operation::fence && running_launch().starts_early &&
      !running_thread().has_waited) {
    trap("an access to global memory before the wait for earlier kernels");
  }
  const Access access{reinterpret_cast<std::uintptr_t>(address), bytes, operation, shared,
                      offset_in_program(instruction)};
  for (const auto& observer : running_observers()) observer->see(access);
  watching = true;
}

}  // namespace simulated
