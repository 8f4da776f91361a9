// MPI's own error handler is left in place, which ends all processes, so no status is looked at.
#include <algorithm>
#include <chrono>
#include <thread>

#include <cunmf/mpi.hpp>

#include "cli/world.hpp"

namespace cunmf::cli {
namespace {

class Runtime {
 public:
  Runtime() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime() { MPI_Finalize(); }
};

template <class Byte, class Transfer>
void in_pieces(std::span<Byte> bytes, Transfer transfer) {
  constexpr std::size_t most = std::size_t{1} << 30U;  // MPI counts in an int
  for (std::size_t done = 0; done < bytes.size(); done += most) {
    transfer(bytes.data() + done, static_cast<int>(std::min(most, bytes.size() - done)));
  }
}

class MpiWorld : public World {
 public:
  MpiWorld() {
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_);
    MPI_Comm_rank(node_, &rank_on_node_);
  }
  ~MpiWorld() override { MPI_Comm_free(&node_); }

  Communicator& communicator() override { return communicator_; }
  [[nodiscard]] int rank_on_node() const override { return rank_on_node_; }

  void sum_on_node(std::span<int> values) override {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT, MPI_SUM,
                  node_);
  }

  void send(std::span<const std::byte> bytes, int to) override {
    in_pieces(bytes, [&](const void* data, int count) {
      MPI_Send(data, count, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    });
  }

  void receive(std::span<std::byte> bytes, int from) override {
    in_pieces(bytes, [&](void* data, int count) {
      MPI_Recv(data, count, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    });
  }

  // The only collective on MPI_COMM_WORLD itself, so it cannot be mistaken for one of a fit's.
  bool meet_within(double seconds) override {
    MPI_Ibarrier(MPI_COMM_WORLD, &meeting_);
    for (const double began = MPI_Wtime(); MPI_Wtime() - began < seconds;) {
      int met = 0;
      MPI_Test(&meeting_, &met, MPI_STATUS_IGNORE);
      if (met != 0) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return false;
  }

  void abort(int exit_code) override { MPI_Abort(MPI_COMM_WORLD, exit_code); }

 private:
  Runtime runtime_;
  MpiCommunicator communicator_;
  MPI_Comm node_ = MPI_COMM_NULL;
  MPI_Request meeting_ = MPI_REQUEST_NULL;
  int rank_on_node_ = 0;
};

}  // namespace
}  // namespace cunmf::cli

void cunmf_join_world(std::unique_ptr<cunmf::cli::World>& world) {
  world = std::make_unique<cunmf::cli::MpiWorld>();
}
