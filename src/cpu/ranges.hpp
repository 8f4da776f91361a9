#pragma once

#include <algorithm>

#include <cunmf/matrix.hpp>

namespace cunmf::cpu {

// [0, size) in at most max_parts ranges, by the work alone.
class Ranges {
 public:
  static constexpr Index max_parts = 128;

  Ranges(Index size, Index work_per_item, Index most = max_parts)
      : size_(size),
        count_(std::clamp<Index>(size * work_per_item / 32'768, 1,
                                 std::max<Index>(1, std::min({size, most, max_parts})))) {}

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] Index begin(Index part) const { return size_ * part / count_; }
  [[nodiscard]] Index end(Index part) const { return begin(part + 1); }

 private:
  Index size_;
  Index count_;
};

}  // namespace cunmf::cpu
