// Refusing work that will not fit in host memory, before it starts. Linux would let it allocate,
// and kill it later.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include <cunmf/error.hpp>

#include "core/platform.hpp"

namespace cunmf {

// Throws OutOfMemory unless this many more bytes are available.
inline void require_room(double bytes, std::string_view purpose) {
  constexpr double worth_asking = 32 << 20;  // asking takes longer than a small transform
  if (bytes < worth_asking) return;
  const std::size_t available = available_memory();
  if (bytes <= static_cast<double>(available)) return;
  throw OutOfMemory(std::string(purpose), static_cast<std::size_t>(std::min(bytes, 1e19)),
                    available);
}

}  // namespace cunmf
