// OpenMP's idle threads do not survive a fork, and a child that used them would wait for ever.
#pragma once

namespace cunmf::cpu {

// Whether this process is such a child, whose parent's runtime could not end them first.
bool threads_are_lost();

}  // namespace cunmf::cpu
