// Abandoning a call from inside its passes, as Python does on Ctrl-C.
#include "core/interruption.hpp"

#include <gtest/gtest.h>

#include <cunmf/cunmf.hpp>

namespace cunmf {
namespace {

struct Enough {};

TEST(Interruption, EndsACallThatHasNoProgressCallbackAndSparesTheNext) {
  DenseMatrix<float> V(2000, 300);
  for (std::size_t i = 0; i < V.values.size(); ++i) V.values[i] = static_cast<float>(i % 7);
  for (const int threads : {1, 3}) {
    Options options{.max_iterations = 5, .tolerance = 0, .device = Device::cpu, .threads = threads};
    const Result<float> before = fit(V.view(), 4, options);
    {
      const Interruption interruption([] { throw Enough(); });
      Options endless = options;
      endless.max_iterations = 1'000'000'000;
      EXPECT_THROW(fit(V.view(), 4, endless), Enough);
    }
    EXPECT_EQ(fit(V.view(), 4, options).H.values, before.H.values);
  }
}

}  // namespace
}  // namespace cunmf
