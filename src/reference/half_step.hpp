#pragma once

#include <functional>
#include <vector>

#include "kernels/half_step.hpp"

namespace cunmf::reference {

struct Entry {
  Index col;
  double value;
};

// V or its transpose, as the stored entries of each row.
struct Rows {
  std::vector<std::vector<Entry>> entries;
  Index cols = 0;
};

// `trace` may be empty.
void half_step(const Rows& V, const HalfStep<double>& step,
               const std::function<void(const TraceStep&)>& trace);

}  // namespace cunmf::reference
