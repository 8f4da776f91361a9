#include <cuda_runtime_api.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include "machine.hpp"
#include "order.hpp"
#include "solver/first_use.hpp"

namespace {

// Catches what no call could report: a fault in a destructor, a leak, a range left open.
class MachineCheck : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    simulated::seed_orders(simulated::default_seed());  // so that a test can be repeated alone
    cunmf::trust_all_paths();
    before_ = simulated::counts();
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    simulated::finish_all_streams();
    for (const std::string& fault : simulated::take_faults()) {
      ADD_FAILURE() << "the simulated device saw " << fault;
    }
    EXPECT_EQ(simulated::counts().bytes_in_use, before_.bytes_in_use) << "device memory leaked";
    EXPECT_EQ(simulated::counts().open_ranges, before_.open_ranges) << "an NVTX range is open";
  }

  simulated::Counts before_;
};

}  // namespace

int main(int argc, char** argv) {
  // Keeps freed memory, or mapping Hopper's large cuBLAS workspace would be half of a test's time.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new MachineCheck);
  return RUN_ALL_TESTS();
}
