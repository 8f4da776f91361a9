// Host memory and in-order execution, shared by the CPU and reference back ends.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>

#include "backend.hpp"
#include "core/host_sparse.hpp"

namespace cunmf {

// Aligned to a cache line. Large blocks ask for huge pages, since gathers miss the TLB otherwise.
void* allocate_on_host(std::size_t bytes);

template <class T>
class HostBackend : public Backend<T> {
 public:
  [[nodiscard]] Memory memory() const override { return Memory::host; }
  void* allocate(std::size_t bytes) override { return allocate_on_host(bytes); }
  void deallocate(void* pointer, std::size_t /*bytes*/) noexcept override { std::free(pointer); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void clear(void* pointer, std::size_t bytes) override { std::memset(pointer, 0, bytes); }
  void add(float* to, const float* from, Index count) override {
    std::transform(to, to + count, from, to, std::plus{});
  }
  void add(double* to, const double* from, Index count) override {
    std::transform(to, to + count, from, to, std::plus{});
  }
  void wait() override {}

  void control(const Control& control) override {
    for (int fit = 0; fit < control.fit_count; ++fit) run_control(control, control.first_fit + fit);
  }

  StructureCheck check_structure(const MatrixView<T>& V) override {
    return check_structure_on_host(V);
  }

  void weigh_rows(Tall<const T> F, const T* host_sizes, double exponent, Tall<T> out) override {
    for (Index row = 0; row < F.rows; ++row) {
      weighted_row(F.data + row * F.width, host_sizes, F.cols, exponent,
                   out.data + row * out.width);
    }
  }

  void shuffle(const Shuffle& shuffle, Tall<T> F) override {
    constexpr Index run = 64;  // rows that stay in cache through all the swaps
    for (Index row = 0; row < F.rows; row += run) {
      for (int fit = 0; fit < shuffle.shape.fits; ++fit)
        shuffle_rows(shuffle, fit, F.data, row, 1, std::min(F.rows, row + run));
    }
  }

  void rebalance(const Control& control, Tall<T> W, Tall<T> Ht) override {
    const FactorShape& shape = control.shape;
    for (int fit = 0; fit < shape.fits; ++fit) {
      for (int j = 0; control.states[fit].rebalance && j < shape.k; ++j) {
        const double scale = control.balance[fit * shape.k + j];
        if (scale == 1) continue;
        scale_column(W, fit * shape.stride + j, scale);
        scale_column(Ht, fit * shape.stride + j, 1 / scale);
      }
    }
  }

 private:
  static void scale_column(Tall<T> F, int col, double scale) {
    for (Index row = 0; row < F.rows; ++row) {
      T& entry = F.data[row * F.width + col];
      entry = static_cast<T>(entry * scale);
    }
  }
};

}  // namespace cunmf
