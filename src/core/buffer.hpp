// Owners of back-end memory.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/executor.hpp"

namespace cunmf {

template <class Item>
std::vector<Item> download(Executor& executor, const Item* items, Index count) {
  std::vector<Item> host(count);
  if (count > 0) executor.copy(host.data(), items, count * sizeof(Item));
  executor.wait();
  return host;
}

template <class Item>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Executor& executor, Index count) : items_(nullptr, {&executor, count * sizeof(Item)}) {
    if (count > 0) items_.reset(static_cast<Item*>(executor.allocate(bytes())));
  }

  static Buffer zeros(Executor& executor, Index count) {
    Buffer buffer(executor, count);
    buffer.clear();
    return buffer;
  }

  static Buffer copy_of(Executor& executor, const Item* items, Index count) {
    Buffer buffer(executor, count);
    if (count > 0) executor.copy(buffer.data(), items, buffer.bytes());
    return buffer;
  }

  [[nodiscard]] Item* data() const { return items_.get(); }

  void clear() {
    if (items_) items_.get_deleter().executor->clear(data(), bytes());
  }

 private:
  struct Release {
    Executor* executor;
    std::size_t bytes;
    void operator()(Item* items) const { executor->deallocate(items, bytes); }
  };

  [[nodiscard]] std::size_t bytes() const { return items_.get_deleter().bytes; }

  std::unique_ptr<Item, Release> items_{nullptr, Release{}};
};

inline int padded_width(const Padding& padding, Index cols) {
  return static_cast<int>(round_up(cols, padding.columns));
}

inline Index padded_rows(const Padding& padding, Index rows) {
  return round_up(rows, padding.rows) + 1;
}

// A tall matrix of zeros.
template <class T>
class TallBuffer {
 public:
  TallBuffer() = default;
  // There is room for `least_rows` even if there are fewer.
  TallBuffer(Executor& executor, Index rows, int cols, Index least_rows = 0)
      : rows_(rows),
        cols_(cols),
        width_(padded_width(executor.padding(), cols)),
        values_(Buffer<T>::zeros(
            executor, padded_rows(executor.padding(), larger(rows, least_rows)) * width_)),
        memory_(executor.memory()) {}

  [[nodiscard]] T* data() const { return values_.data(); }
  [[nodiscard]] Tall<T> out() const { return {data(), rows_, cols_, width_}; }
  [[nodiscard]] Tall<const T> in() const { return {data(), rows_, cols_, width_}; }

  [[nodiscard]] DenseView<T> columns(Index first, Index count) const {
    return {data() + first, rows_, count, width_, 1, memory_};
  }

  void clear() { values_.clear(); }

 private:
  Index rows_ = 0;
  int cols_ = 0;
  int width_ = 0;
  Buffer<T> values_;
  Memory memory_ = Memory::host;
};

}  // namespace cunmf
