// The bytes of a journal's record. A type lists its fields once, in fields(self, visit), and they
// are laid end to end: numbers as they are in memory, and each list after its length.
#pragma once

#include <bit>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <cunmf/matrix.hpp>

namespace cunmf {

static_assert(std::endian::native == std::endian::little, "records are little-endian");

template <class Item>
std::string to_record(const Item& item) {
  std::string bytes;
  const auto put = [&](const auto* first, std::size_t count) {
    if (count > 0) bytes.append(reinterpret_cast<const char*>(first), count * sizeof *first);
  };
  Item::fields(item, [&]<class Field>(const Field& field) {
    if constexpr (std::is_scalar_v<Field>) {
      put(&field, 1);
    } else {
      const Index count = std::ssize(field);
      put(&count, 1);
      put(field.data(), field.size());
    }
  });
  return bytes;
}

// Nothing, unless the bytes are exactly one record.
template <class Item>
std::optional<Item> from_record(std::string_view bytes) {
  bool is_whole = true;
  const auto take = [&](auto* first, std::size_t count) {
    const std::size_t size = count * sizeof *first;
    is_whole = is_whole && size <= bytes.size();
    if (!is_whole || size == 0) return;
    bytes.copy(reinterpret_cast<char*>(first), size);
    bytes.remove_prefix(size);
  };
  Item item;
  Item::fields(item, [&]<class Field>(Field& field) {
    if constexpr (std::is_scalar_v<Field>) {
      take(&field, 1);
    } else {
      std::uint64_t count = 0;
      take(&count, 1);
      is_whole = is_whole && count <= bytes.size();
      if (is_whole) field.resize(count);
      take(field.data(), field.size());
    }
  });
  if (!is_whole || !bytes.empty()) return std::nullopt;
  return item;
}

}  // namespace cunmf
