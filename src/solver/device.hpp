// Chooses a back end.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>

#include <cunmf/options.hpp>

#include "backend.hpp"
#include "solver/ranks.hpp"

namespace cunmf {

// One of a call's arrays, and where it lives.
struct Place {
  const void* data;
  Memory memory;

  template <class T>
  Place(const DenseView<T>& view) : data(view.data), memory(view.memory) {}
  template <class T>
  Place(const MatrixView<T>& view)
      : data(view.is_sparse() ? view.offsets.data : view.values), memory(view.memory) {}
};

// `reason` says why Device::automatic chose the CPU, if it did.
template <class T>
using BackendUser = std::function<void(std::unique_ptr<Backend<T>> backend, std::string reason)>;

// Calls `use` with the back end that the options ask for. Under Device::automatic, if that is a
// GPU that runs out of memory, and no array is on it, calls `use` again with the CPU.
// All processes choose alike, and share any error. `components` is the rank times the number of
// fits.
template <class T>
void on_device(Ranks& ranks, const MatrixView<T>& V, Index components, const Options& options,
               std::initializer_list<Place> others, const BackendUser<T>& use);

// Refuses an array that the back end cannot reach.
void check_reachable(const Executor& executor, std::initializer_list<Place> places);

}  // namespace cunmf
