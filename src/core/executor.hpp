// What every back end offers apart from its arithmetic.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include <cunmf/matrix.hpp>

#include "kernels/control.hpp"

namespace cunmf {

// A tall row-major matrix in back-end memory. `width` and the allocated rows are padded as the
// back end's Padding asks, and the padding holds zeros.
template <class T>
struct Tall {
  T* data = nullptr;
  Index rows = 0;
  int cols = 0;
  int width = 0;

  [[nodiscard]] Tall<const T> in() const { return {data, rows, cols, width}; }
  [[nodiscard]] Tall slice(Index first, Index count) const {
    return {data + first * width, count, cols, width};
  }
};

struct Padding {
  int columns = 1;  // a tall matrix's width is a multiple of this
  int rows = 1;     // and its allocation holds a multiple of this many rows, and one row more
};

// Memory, and the order of work. A host back end does each call at once; a GPU queues it.
class Executor {
 public:
  virtual ~Executor() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual Memory memory() const = 0;
  [[nodiscard]] virtual Padding padding() const = 0;

  // Held during each public call: makes the back end's GPU current, or claims its threads.
  [[nodiscard]] virtual std::shared_ptr<void> enter() = 0;
  // Marks a phase for a profiler while held.
  [[nodiscard]] virtual std::shared_ptr<void> mark(const char* /*phase*/) { return {}; }

  // Not cleared, and aligned to 64 bytes at least.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void deallocate(void* pointer, std::size_t bytes) noexcept = 0;
  // Enqueued. Either pointer may be to the host; a host source may be reused at once, and a host
  // destination is good after wait().
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void clear(void* pointer, std::size_t bytes) = 0;
  virtual void add(float* to, const float* from, Index count) = 0;
  virtual void add(double* to, const double* from, Index count) = 0;
  virtual void wait() = 0;
  // Lets other libraries have what has been freed, as destroying the back end does. It may wait.
  virtual void release_idle_memory() {}

  // run_control for each of the control's fits. Enqueued.
  virtual void control(const Control& control) = 0;
};

}  // namespace cunmf
