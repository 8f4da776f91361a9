// The processors that this process has been given.
#pragma once

#include <vector>

namespace cunmf {

// Those of OpenMP's places where it binds threads, and otherwise the calling thread's.
std::vector<int> usable_cpus();

// As many as OpenMP offers, but no more than the usable processors or the control group's quota.
int default_threads();

// OpenMP binds the first thread to one place as it loads, and the threads and programs that this
// one starts inherit that. They call this to have all the places.
void unbind_thread();

}  // namespace cunmf
