// The name under which a journal keeps a job's records. Stored checkpoints depend on every step of
// it, so it may gain ingredients only where they leave today's names as they are.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "solver/problem.hpp"

namespace cunmf {

class JobName {
 public:
  // From every process's V, and the options that bear on the answer.
  template <class T>
  JobName(const Problem<T>& problem, const Options& options);

  JobName& add(std::string_view text);
  template <class T>
  JobName& add(Backend<T>& backend, const MatrixView<T>& matrix, bool zeros_count = false);

  // As in 0123456789abcdef-k10-restart3.
  [[nodiscard]] std::string of(Index k, std::string_view record) const;

 private:
  void add_bits(std::uint64_t bits);

  std::uint64_t hash_ = 0;
};

}  // namespace cunmf
