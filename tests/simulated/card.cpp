#include "card.hpp"

#include <cuda_runtime.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "machine.hpp"

namespace simulated {
namespace {

Card card_in_environment() {
  const char* setting = std::getenv("CUNMF_SIMULATED_CARD");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name.empty() || name == "small") return small_card();
  if (name == "hopper") return hopper_card();
  if (constexpr std::string_view prefix = "hopper:"; name.starts_with(prefix)) {
    int count = 0;
    const char* end = name.data() + name.size();
    const bool whole = std::from_chars(name.data() + prefix.size(), end, count).ptr == end;
    if (whole && count > 0) return hopper_card(count);
  }
  throw std::invalid_argument("CUNMF_SIMULATED_CARD must be small, hopper or hopper:N");
}

Card& chosen_card() {
  static Card chosen = card_in_environment();
  return chosen;
}

// By kernel and device.
std::map<std::pair<const void*, int>, int> shared_bytes_asked;

}  // namespace

Card card() {
  const auto held = lock();
  return chosen_card();
}

UseCard::UseCard(const Card& chosen) : before_(card()) {
  const auto held = lock();
  chosen_card() = chosen;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has read the setting
UseCard::~UseCard() {
  const auto held = lock();
  chosen_card() = before_;
}

int ptx_version() {
  return card().ptx_version;
}

std::size_t shared_bytes_allowed(const void* kernel) {
  const auto held = lock();
  const auto asked = shared_bytes_asked.find({kernel, current_device()});
  if (asked == shared_bytes_asked.end()) return default_shared_bytes;
  return std::min(asked->second, card().shared_bytes_a_block);
}

cudaError_t allow_shared_bytes(const void* kernel, int bytes) {
  const auto held = lock();
  if (bytes < 0 || bytes > card().shared_bytes_a_block) {
    return fault("an opt-in to more shared memory than the card gives a block");
  }
  load_kernel(kernel);
  shared_bytes_asked[{kernel, current_device()}] = bytes;
  return cudaSuccess;
}

}  // namespace simulated

// The second GPU has no memory pools, so that both ways of allocating are run.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (device < 0 || device >= simulated::device_count) return cudaErrorInvalidDevice;
  const simulated::Card card = simulated::card();
  const std::map<cudaDeviceAttr, int> values{
      {cudaDevAttrComputeCapabilityMajor, card.major},
      {cudaDevAttrComputeCapabilityMinor, card.minor},
      {cudaDevAttrMultiProcessorCount, card.multiprocessors},
      {cudaDevAttrMaxThreadsPerMultiProcessor, card.threads_a_multiprocessor},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, card.shared_bytes_a_block},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, card.shared_bytes_a_multiprocessor},
      {cudaDevAttrL2CacheSize, card.l2_bytes},
      {cudaDevAttrMemoryPoolsSupported, device == 0 ? 1 : 0}};
  *value = values.at(attribute);
  return cudaSuccess;
}
