#include "solver/job_name.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <type_traits>

#include <fmt/core.h>

#include "core/entry_walk.hpp"
#include "core/option_table.hpp"

namespace cunmf {
namespace {

// It depends on the entries alone, and not on how they are laid out.
template <class T>
std::uint64_t sum_of_hashes(const MatrixView<T>& V, bool zeros_count) {
  std::uint64_t sum = 0;
  for_each_entry(V, [&](Index row, Index col, double value) {
    if (value == 0 && !zeros_count) return;
    const std::uint64_t bits = std::isnan(value) ? 1 : std::bit_cast<std::uint64_t>(value);
    sum += mix_bits(mix_bits(row * V.cols + col) ^ bits);
  });
  return sum;
}

template <class T>
std::uint64_t hash_on_device(Backend<T>& backend, MatrixView<T> V, bool zeros_count) {
  if (!V.is_sparse()) {
    DenseMatrix<T> copy(V.rows, V.cols);
    deliver(backend, copy.view(), V.as_dense(), 1);
    return sum_of_hashes<T>(copy.view(), zeros_count);
  }
  const auto fetch = [&](IndexArray& array, Index count) {
    auto words = download(backend, static_cast<const std::int32_t*>(array.data),
                          count * (array.wide ? 2 : 1));
    array.data = words.data();
    return words;
  };
  const auto offsets = fetch(V.offsets, (V.format == Format::csr ? V.rows : V.cols) + 1);
  const auto indices = fetch(V.indices, V.stored);
  const std::vector<T> values = download(backend, V.values, V.stored);
  V.values = values.data();
  return sum_of_hashes(V, zeros_count);
}

}  // namespace

template <class T>
JobName::JobName(const Problem<T>& problem, const Options& options) {
  add(problem.backend(), problem.given(), problem.missing() == Missing::ignore_absent);
  ProcessGroup& processes = problem.processes();
  const std::array own{static_cast<double>(hash_ >> 32U), static_cast<double>(hash_ & UINT32_MAX)};
  for (const double half : processes.gather(own)) add_bits(static_cast<std::uint64_t>(half));
  add(fmt::format("process {} float{} scale {}", processes.index(), 8 * sizeof(T),
                  std::ilogb(problem.scale())));
  // Only what differs from the default, so that a new option changes no name.
  const Options usual;
  for_each_option([&]<class Value>(const OptionField& field, Value Options::* member) {
    const bool is_placement = field.role == Role::resources && !std::is_same_v<Value, bool>;
    if (is_placement || options.*member == usual.*member) return;
    add(field.name);
    if constexpr (std::is_same_v<Value, double>) {
      add_bits(std::bit_cast<std::uint64_t>(options.*member));
    } else {
      add_bits(static_cast<std::uint64_t>(options.*member));
    }
  });
}

void JobName::add_bits(std::uint64_t bits) {
  hash_ = mix_bits(hash_ ^ bits);
}

JobName& JobName::add(std::string_view text) {
  for (const unsigned char letter : text) add_bits(letter);
  add_bits(text.size());
  return *this;
}

template <class T>
JobName& JobName::add(Backend<T>& backend, const MatrixView<T>& matrix, bool zeros_count) {
  add_bits(matrix.rows);
  add_bits(matrix.cols);
  add_bits(matrix.memory == Memory::host ? sum_of_hashes(matrix, zeros_count)
                                         : hash_on_device(backend, matrix, zeros_count));
  return *this;
}

std::string JobName::of(Index k, std::string_view record) const {
  return fmt::format("{:016x}-k{}-{}", hash_, k, record);
}

template JobName::JobName(const Problem<float>&, const Options&);
template JobName::JobName(const Problem<double>&, const Options&);
template JobName& JobName::add(Backend<float>&, const MatrixView<float>&, bool);
template JobName& JobName::add(Backend<double>&, const MatrixView<double>&, bool);

}  // namespace cunmf
