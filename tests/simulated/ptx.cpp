#include "kernels/cuda/ptx.cuh"

#include <cmath>
#include <cstring>

#include "machine.hpp"
#include "threads.hpp"

namespace simulated {
namespace {

// One lane's share of C += A·B, where A is 16 × 8 and B is 8 × 8.
struct Fragments {
  float* c;
  const std::uint32_t* a;
  const std::uint32_t* b;
  bool done = false;
};

double as_tf32(std::uint32_t bits) {
  return std::bit_cast<float>(bits & ~0x1fffU);
}

float toward_zero(double sum) {
  const auto nearest = static_cast<float>(sum);
  const bool rounded_away = std::abs(nearest) > std::abs(sum);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(nearest) - (rounded_away ? 1 : 0));
}

void demand_ampere() {
  if (running_launch().card.ptx_version < 80)
    trap("TF32 or an asynchronous copy on a card below 8.0");
}

void multiply_for_warp(const std::uint64_t* posted) {
  double A[16][8];
  double B[8][8];
  for (unsigned lane = 0; lane < lanes; ++lane) {
    const auto& own = *std::bit_cast<Fragments*>(posted[lane]);
    const unsigned group = lane / 4;
    const unsigned member = lane % 4;
    for (unsigned i = 0; i < 4; ++i) A[group + i % 2 * 8][member + i / 2 * 4] = as_tf32(own.a[i]);
    for (unsigned i = 0; i < 2; ++i) B[member + i * 4][group] = as_tf32(own.b[i]);
  }
  double product[16][8] = {};
  for (unsigned row = 0; row < 16; ++row) {
    for (unsigned inner = 0; inner < 8; ++inner) {
      for (unsigned col = 0; col < 8; ++col) product[row][col] += A[row][inner] * B[inner][col];
    }
  }
  for (unsigned lane = 0; lane < lanes; ++lane) {
    auto& own = *std::bit_cast<Fragments*>(posted[lane]);
    for (unsigned i = 0; i < 4; ++i) {
      own.c[i] = toward_zero(own.c[i] + product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2]);
    }
    own.done = true;
  }
}

}  // namespace

void start_copy(void* shared, const void* global, unsigned bytes, unsigned read) {
  if (read > bytes) trap("an asynchronous copy that reads more than it writes");
  demand_ampere();
  check_alignment(shared, bytes);
  if (!is_shared_memory(shared, bytes)) trap("an asynchronous copy to outside shared memory");
  ThreadState& thread = running_thread();
  AsyncCopy copy{shared, {}, bytes, thread.committed_groups};
  if (read > 0) {
    check_alignment(global, bytes);
    report(global, read, bytes == 16 ? Operation::read_past_l1 : Operation::read);
    std::memcpy(copy.data.data(), global, read);
  }
  report(shared, bytes, Operation::write);
  std::memset(shared, poison, bytes);
  thread.copies.push_back(copy);
}

void finish_copies(unsigned pending_groups) {
  ThreadState& thread = running_thread();
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end(); ++copy) {
    if (copy->group + pending_groups >= thread.committed_groups) break;
    report(copy->to, copy->bytes, Operation::finish_write);
    std::memcpy(copy->to, copy->data.data(), copy->bytes);
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace simulated

namespace cunmf::gpu {

// The first lane to go on does the work of all, while the others' fragments are still in place.
void multiply_tf32(float (&c)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                   int line) {
  simulated::demand_ampere();
  simulated::Fragments own{c, a, b};
  const std::uint64_t* posted = simulated::exchange(~0U, std::bit_cast<std::uint64_t>(&own), line);
  if (!own.done) simulated::multiply_for_warp(posted);
}

void commit_copies() {
  ++simulated::running_thread().committed_groups;
}

void wait_for_earlier_kernels() {
  simulated::running_thread().has_waited = true;
}

}  // namespace cunmf::gpu
