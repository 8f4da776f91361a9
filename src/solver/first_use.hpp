// Before a GPU first takes a kind of fit in this process, it fits a small matrix the same way, and
// must agree with the CPU.
#pragma once

#include <cunmf/options.hpp>

#include "backend.hpp"

namespace cunmf {

// Throws DeviceError on a mismatch. Does nothing for a host back end, or where this path has passed
// before. `backend` has been entered, and only V's format is read.
template <class T>
void check_first_use(const Backend<T>& backend, const MatrixView<T>& V, int k,
                     const Options& options);

// The most device memory that the check holds. It has all been freed when the check ends.
template <class T>
std::size_t first_use_bytes(const Backend<T>& backend, const MatrixView<T>& V, int k,
                            const Options& options);

// ---- For tests.

// As in a process that has checked nothing yet.
void forget_checked_paths();
// As in one that has checked everything. A trial is slow on the simulated device.
void trust_all_paths();

}  // namespace cunmf
