#include "solver/checks.hpp"

#include <cmath>
#include <type_traits>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "core/option_table.hpp"

namespace cunmf {
namespace {

void require(bool holds, std::string_view message) {
  if (!holds) throw InvalidOption(std::string(message));
}

void require_within(std::string_view name, Index value, Index least, Index most) {
  if (value < least || value > most) {
    throw InvalidOption(
        fmt::format("{} must be from {} to {}, but is {}", name, least, most, value));
  }
}

void require_real(const OptionField& field, double value) {
  const bool has_least = field.least != -unbounded;
  const bool has_most = field.most != unbounded;
  if (std::isfinite(value) && !(has_least && value < field.least) &&
      !(has_most && value > field.most)) {
    return;
  }
  std::string range = has_least ? fmt::format("finite and at least {}", field.least) : "finite";
  if (has_most) range = fmt::format("from {} to {}", field.least, field.most);
  throw InvalidOption(fmt::format("{} must be {}, but is {}", field.name, range, value));
}

}  // namespace

void check_options(const Options& options, Index k) {
  require_within("the rank k", k, 1, max_rank);
  require_within("fixed_components", options.fixed_components, 0, k);
  for_each_option([&]<class Value>(const OptionField& field, Value Options::* member) {
    if constexpr (std::is_floating_point_v<Value>) {
      require_real(field, options.*member);
    } else if constexpr (std::is_signed_v<Value>) {
      require_within(field.name, options.*member, field.least, field.most);
    }
  });
  require(options.solver != Solver::cd || options.beta == frobenius,
          "the cd solver is for the Frobenius loss only; use auto or mu");
  require(options.solver == Solver::mu || (options.epsilon == 0 && !options.strict),
          "epsilon and strict apply to the mu solver only");
  require(options.epsilon == 0 || !options.strict, "give epsilon or strict, not both");
  require(options.restarts == 1 || options.init == Init::automatic || options.init == Init::random,
          "restarts need random starts, since starts from the SVD would all coincide");
  require(!options.trace || (options.device == Device::reference && options.solver == Solver::mu &&
                             options.restarts == 1),
          "a trace needs the reference device, the mu solver and no restarts");
  require(options.communicator == nullptr || options.device != Device::reference,
          "the reference device runs in one process");
}

void check_extents(std::string_view name, Index rows, Index cols) {
  if (rows < 1 || cols < 1 || rows > max_extent || cols > max_extent) {
    throw InvalidInput(fmt::format("{} is {} x {}, but must have from 1 to {} rows and columns",
                                   name, rows, cols, max_extent));
  }
}

void check_shape(std::string_view name, Index rows, Index cols, Index expected_rows,
                 Index expected_cols) {
  if (rows != expected_rows || cols != expected_cols) {
    throw InvalidInput(fmt::format("mismatched shapes: {} is {} x {}, but V and k need {} x {}",
                                   name, rows, cols, expected_rows, expected_cols));
  }
}

template <class T>
void check_view(const MatrixView<T>& V, const Options& options) {
  const bool may_be_empty = options.communicator != nullptr && V.rows == 0;
  check_extents("V", may_be_empty ? 1 : V.rows, V.cols);
  if (V.is_sparse() && V.stored < 0) {
    throw InvalidInput(fmt::format("V claims {} stored entries", V.stored));
  }
  const bool has_arrays =
      V.is_sparse() ? V.offsets.data != nullptr &&
                          (V.stored == 0 || (V.values != nullptr && V.indices.data != nullptr))
                    : V.values != nullptr || may_be_empty;
  if (!has_arrays) throw InvalidInput("one of V's arrays is a null pointer");
}

template void check_view(const MatrixView<float>&, const Options&);
template void check_view(const MatrixView<double>&, const Options&);

void refuse_entry(std::string_view name, double value, Index row, Index col, Index count) {
  std::string what = fmt::format("a negative entry ({:g})", value);
  if (std::isinf(value)) what = "an infinite entry";
  if (std::isnan(value)) what = "a NaN entry";
  throw InvalidInput(fmt::format(
      "{} has {} at row {}, column {} (counted from 0), and {} {} in all that {} negative, NaN or "
      "infinite{}",
      name, what, row, col, count, count == 1 ? "entry" : "entries", count == 1 ? "is" : "are",
      std::isnan(value) && name == "V" ? "; to leave NaN out of the loss, set missing to ignore"
                                       : ""));
}

}  // namespace cunmf
