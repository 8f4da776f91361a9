// A fit across processes. V and W are split by rows, in rank order, and H is replicated.
#pragma once

#include <algorithm>
#include <cstddef>

#include <cunmf/export.hpp>
#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>

namespace cunmf {

/// Values that every rank passes with the same count and type.
struct Collective {
  void* data = nullptr;
  std::size_t count = 0;
  bool is_double = false;  ///< otherwise float
  Memory memory = Memory::host;
  Stream stream = nullptr;  ///< the fit's

  [[nodiscard]] std::size_t value_bytes() const { return is_double ? 8 : 4; }
};

/// Set Options::communicator to one of these, and make the same call on every rank, with the same
/// options and that rank's rows of V, which may be none. See <cunmf/mpi.hpp> and <cunmf/nccl.hpp>.
///
/// All three operations are in place, and must leave the same bits on every rank. One on host
/// memory is done when it returns; one on device memory is enqueued on the stream.
class CUNMF_API Communicator {
 public:
  virtual ~Communicator() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Memory::device if it takes device memory as well as host memory. Otherwise a fit on a GPU is
  /// staged through the host.
  [[nodiscard]] virtual Memory memory() const { return Memory::host; }

  virtual void sum(const Collective& values) = 0;

  /// `values` is size() equal parts. Only this rank's part need hold the sum afterwards.
  virtual void sum_own_part(const Collective& values) { sum(values); }

  /// `values` is size() equal parts, and each rank's own is copied to all the others.
  /// A communicator that takes device memory must override this.
  virtual void share_parts(const Collective& values) {
    const std::size_t bytes = values.count * values.value_bytes();
    const std::size_t part = bytes / static_cast<std::size_t>(size());
    char* first = static_cast<char*>(values.data);
    char* own = first + part * static_cast<std::size_t>(rank());
    std::fill(first, own, 0);
    std::fill(own + part, first + bytes, 0);
    sum(values);
  }
};

}  // namespace cunmf
