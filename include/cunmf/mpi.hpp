// Header-only, so that only a program that includes it needs MPI, and it may be any MPI.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include <cunmf/communicator.hpp>
#include <cunmf/error.hpp>

namespace cunmf {

/// Works on a duplicate of the given communicator. Destroy it before MPI_Finalize.
class MpiCommunicator : public Communicator {
 public:
  explicit MpiCommunicator(MPI_Comm communicator = MPI_COMM_WORLD) {
    check(MPI_Comm_dup(communicator, &own_));
    check(MPI_Comm_rank(own_, &rank_));
    check(MPI_Comm_size(own_, &size_));
  }
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;
  ~MpiCommunicator() override { MPI_Comm_free(&own_); }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void sum(const Collective& values) override {
    for (std::size_t done = 0; done < values.count; done += most_values) {
      check(MPI_Allreduce(MPI_IN_PLACE, at(values, done), piece(values.count - done), type(values),
                          MPI_SUM, own_));
    }
  }

  // By pairwise exchange in pieces that stay in cache. MPI_Reduce_scatter_block takes a temporary
  // as large as the whole, on every call, and adds in an order of its own choosing.
  void sum_own_part(const Collective& values) override {
    const std::size_t part = values.count / static_cast<std::size_t>(size_);
    const std::size_t step = received_.size() * sizeof(double) / values.value_bytes();
    for (std::size_t done = 0; done < part; done += step) {
      const int count = piece(std::min(step, part - done));
      for (int shift = 1; shift < size_; ++shift) {
        const int to = (rank_ + shift) % size_;
        const int from = (rank_ + size_ - shift) % size_;
        check(MPI_Sendrecv(at(values, part * to + done), count, type(values), to, 0,
                           received_.data(), count, type(values), from, 0, own_,
                           MPI_STATUS_IGNORE));
        check(MPI_Reduce_local(received_.data(), at(values, part * rank_ + done), count,
                               type(values), MPI_SUM));
      }
    }
  }

  void share_parts(const Collective& values) override {
    const std::size_t part = values.count / static_cast<std::size_t>(size_);
    if (part > most_values) return Communicator::share_parts(values);
    check(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values.data, piece(part), type(values),
                        own_));
  }

 private:
  static constexpr std::size_t most_values = std::size_t{1} << 30U;  // MPI counts in an int

  static int piece(std::size_t count) { return static_cast<int>(std::min(count, most_values)); }

  static MPI_Datatype type(const Collective& values) {
    return values.is_double ? MPI_DOUBLE : MPI_FLOAT;
  }

  static void* at(const Collective& values, std::size_t position) {
    return static_cast<char*>(values.data) + position * values.value_bytes();
  }

  static void check(int status) {
    if (status == MPI_SUCCESS) return;
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(status, text, &length);
    throw Error("MPI failed: " + std::string(text, static_cast<std::size_t>(length)));
  }

  MPI_Comm own_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::vector<double> received_ = std::vector<double>(32'768);
};

}  // namespace cunmf
