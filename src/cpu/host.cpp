#include "cpu/host.hpp"

#include <cstdlib>
#include <new>

#include "core/platform.hpp"

namespace cunmf {

void* allocate_on_host(std::size_t bytes) {
  constexpr std::size_t huge_page = std::size_t{2} << 20U;
  const bool is_large = bytes >= huge_page / 2;
  const std::size_t alignment = is_large ? huge_page : 64;
  const std::size_t rounded = (bytes + alignment - 1) / alignment * alignment;
  void* pointer = std::aligned_alloc(alignment, rounded);
  if (pointer == nullptr) throw std::bad_alloc();
  if (is_large) prefer_huge_pages(pointer, rounded);
  return pointer;
}

}  // namespace cunmf
