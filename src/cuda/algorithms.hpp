// Thrust's scan and sort, on the context's stream and with its memory.
#pragma once

#include "cuda/context.hpp"

namespace cunmf::gpu {

// Replaces `count` + 1 numbers by the sums of those before each, and returns the last. It waits.
Index sum_in_place(Context& context, Index* numbers, Index count);

// Stable.
void sort_by_key(Context& context, std::uint32_t* keys, std::uint32_t* values, Index count);
// The memory that it takes meanwhile.
std::size_t sort_bytes(Index count);

}  // namespace cunmf::gpu
