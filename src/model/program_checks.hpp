#pragma once

#include <cunmf/programs.hpp>

namespace cunmf {

inline void check_programs(const CellCounts& cells, const Options& options) {
  if (cells.cancelled || cells.genes.empty()) {
    throw InvalidInput("the counts have not been prepared to the end");
  }
  if (options.communicator != nullptr) throw InvalidOption("gene programs run in one process");
  if (options.beta != frobenius || options.alpha_w != 0 || options.alpha_h != 0 ||
      options.missing != Missing::error) {
    throw InvalidOption("gene programs are least squares, with no penalty and no missing entries");
  }
}

}  // namespace cunmf
