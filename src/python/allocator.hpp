// Device memory from an array library's own allocator.
#pragma once

#include <bit>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>

#include <cunmf/options.hpp>

namespace cunmf::python {

namespace nb = nanobind;

// `space` is one of cunmf._spaces, whose current stream is the call's. The library calls these
// without the GIL.
class PythonAllocator final : public Allocator {
 public:
  explicit PythonAllocator(nb::object space) : space_(std::move(space)) {}

  // Null where the space has no room, which the library reports as OutOfDeviceMemory.
  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    const nb::gil_scoped_acquire gil;
    const nb::object block = space_.attr("allocate")(bytes);
    if (block.is_none()) return nullptr;
    auto [address, owner] = nb::cast<std::pair<std::uintptr_t, nb::object>>(block);
    void* pointer = std::bit_cast<void*>(address);
    owners_.emplace(pointer, std::move(owner));
    return pointer;
  }

  // Dropping a reference runs no Python code, so Ctrl-C cannot be raised here and lost.
  void deallocate(void* pointer, std::size_t /*bytes*/, Stream /*stream*/) noexcept override {
    const nb::gil_scoped_acquire gil;
    owners_.erase(pointer);
  }

  [[nodiscard]] std::size_t idle_bytes() const override {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::size_t>(space_.attr("idle_bytes")());
  }

 private:
  nb::object space_;
  std::unordered_map<void*, nb::object> owners_;
};

}  // namespace cunmf::python
