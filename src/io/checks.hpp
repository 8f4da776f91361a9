// What every reader refuses: sizes past the limits, and values that NMF cannot take.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>

#include <cunmf/read.hpp>

#include "io/source.hpp"

namespace cunmf::io {

inline constexpr Index max_side = std::numeric_limits<std::int32_t>::max();

/// Why a matrix of this size is refused, if it is. The sizes are a file's claims, so any number.
std::optional<std::string> size_problem(double rows, double cols, double stored);

/// Where a value stands in its file. Each reader gives the two numbers their meaning.
struct Place {
  Index major = 0;
  Index minor = 0;
};

/// "row 1, column 2 (counting from 1)" for positions from 0.
std::string describe_cell(Index row, Index col);

/// Narrows values to the working precision, and counts those that must be refused.
class ValueCheck {
 public:
  explicit ValueCheck(const ReadOptions& options)
      : allow_missing_(options.allow_missing), spell_(options.spell) {}

  template <class T>
  T narrow(double value, Place place) {
    using Limits = std::numeric_limits<T>;
    // No branch tells zeros from the rest, since it could not be predicted. Adding 0 mends -0.
    const int usual = int{value >= Limits::min()} - int{value > Limits::max()} + int{value == 0};
    if (usual != 0) return static_cast<T>(value + 0.0);
    if (std::isnan(value) && allow_missing_) return Limits::quiet_NaN();
    if (!(value > 0) || std::isinf(value)) {
      refused_.add(value, place);
    } else if (value < 1 && static_cast<T>(value) == value) {
      return static_cast<T>(value);
    } else {
      out_of_range_.add(value, place);
    }
    return 0;
  }

  /// Adds the findings of a later part of the file, whose Place::major starts at `offset`.
  void append(const ValueCheck& later, Index offset);

  /// Throws InvalidInput or NeedsDouble if any value was refused. `advice` ends the former.
  void finish(const std::string& name, const std::function<std::string(Place)>& describe,
              std::string_view advice = "") const;

 private:
  struct Findings {
    Index count = 0;
    double first_value = 0;
    Place first_place;

    void add(double value, Place place, Index more = 1) {
      if (count == 0) *this = {0, value, place};
      count += more;
    }
  };

  bool allow_missing_;
  Spelling spell_;
  Findings refused_;
  Findings out_of_range_;
};

}  // namespace cunmf::io
