#include "cuda/staging.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "cpu/threads.hpp"
#include "cuda/context.hpp"
#include "kernels/portable.hpp"

namespace cunmf::gpu {
namespace {

struct IdleStagings {
  std::mutex mutex;
  std::multimap<std::uint64_t, Staging*> by_context;
};

IdleStagings& idle_stagings() {
  static auto* const idle = new IdleStagings;  // outlives plans that are static
  return *idle;
}

// One core copies at a fraction of the bus's rate, and less where it touches pages first.
void copy_on_threads(std::byte* to, const std::byte* from, std::size_t bytes, int threads) {
  constexpr Index piece = Index{256} << 10U;
  const auto total = static_cast<Index>(bytes);
  if (total < 4 * piece) {
    std::memcpy(to, from, bytes);
    return;
  }
  cpu::Team(threads).run(divide_up(total, piece), [&](Index task, int) {
    std::memcpy(to + task * piece, from + task * piece, std::min(piece, total - task * piece));
  });
}

}  // namespace

Staging::Lease Staging::lease() {
  const std::uint64_t context_id = current_context_id();
  {
    IdleStagings& idle = idle_stagings();
    const std::scoped_lock lock(idle.mutex);
    if (const auto node = idle.by_context.extract(context_id)) return Lease(node.mapped());
  }
  std::unique_ptr<Staging> made(new Staging(context_id));
  void* pinned = nullptr;
  if (!succeeded(cudaHostAlloc(&pinned, 2 * buffer_bytes, cudaHostAllocDefault))) return {};
  made->pinned_ = static_cast<std::byte*>(pinned);
  for (cudaEvent_t& event : made->finished_) {
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  }
  return Lease(made.release());
}

void Staging::GiveBack::operator()(Staging* staging) const noexcept {
  staging->filled_ = 0;
  IdleStagings& idle = idle_stagings();
  const std::scoped_lock lock(idle.mutex);
  idle.by_context.emplace(staging->context_id_, staging);
}

Staging::~Staging() {
  for (cudaEvent_t event : finished_) {
    if (event != nullptr) cudaEventDestroy(event);
  }
  if (pinned_ != nullptr) cudaFreeHost(pinned_);
}

void Staging::swap_buffers(cudaStream_t stream) {
  check(cudaEventRecord(finished_[current_], stream), "copying memory");
  check(cudaEventSynchronize(finished_[1 - current_]), "copying memory");
  current_ = 1 - current_;
  filled_ = 0;
}

void Staging::upload(void* to, const void* from, std::size_t bytes, cudaStream_t stream,
                     int threads) {
  constexpr Index alignment = 256;
  for (std::size_t done = 0; done < bytes; done += buffer_bytes) {
    const std::size_t part = std::min(buffer_bytes, bytes - done);
    if (filled_ + part > buffer_bytes) swap_buffers(stream);
    std::byte* place = buffer() + filled_;
    filled_ += round_up(static_cast<Index>(part), alignment);
    copy_on_threads(place, static_cast<const std::byte*>(from) + done, part, threads);
    check(
        cudaMemcpyAsync(static_cast<std::byte*>(to) + done, place, part, cudaMemcpyDefault, stream),
        "copying memory");
  }
}

// Each round asks for one part and takes the part before it. Uploads that are still in a buffer
// come earlier in the stream, so they leave it first.
void Staging::download(void* to, const void* from, std::size_t bytes, cudaStream_t stream,
                       int threads) {
  std::size_t taken = 0;
  for (std::size_t asked = 0; taken < bytes;) {
    const std::size_t part = std::min(buffer_bytes, bytes - asked);
    if (part > 0) {
      check(cudaMemcpyAsync(buffer(), static_cast<const std::byte*>(from) + asked, part,
                            cudaMemcpyDefault, stream),
            "copying memory");
    }
    swap_buffers(stream);
    copy_on_threads(static_cast<std::byte*>(to) + taken, buffer(), asked - taken, threads);
    taken = asked;
    asked += part;
  }
}

}  // namespace cunmf::gpu
