// NumPy's .npy format: a Python dictionary as a header, then the elements.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/checks.hpp"
#include "io/source.hpp"

namespace cunmf::io {

class NpyArray {
 public:
  /// Reads the header. The source must outlive this.
  explicit NpyArray(Source& source);

  [[nodiscard]] const std::vector<Index>& shape() const { return shape_; }
  [[nodiscard]] bool fortran_order() const { return fortran_order_; }
  [[nodiscard]] int item_bytes() const { return item_bytes_; }

  /// Keeps, of each `period` elements, only those from `begin` up to `end`. All are still checked.
  void keep(Index begin, Index end, Index period) { window_ = {begin, end, period}; }

  // One of these may be called, once. Elements come in the file's order.

  /// Place::major is the element's position.
  template <class T>
  std::vector<T> values(ValueCheck& check);
  /// Refuses any that is not from `least` to `most`.
  template <class Integer>
  std::vector<Integer> integers(Index least, Index most);
  /// The ASCII letters of a string.
  std::string text();

 private:
  struct Window {
    Index begin;
    Index end;
    Index period;
  };

  void parse_header(std::string_view header);
  void parse_type(std::string_view descr);
  template <class T, class Convert>
  std::vector<T> elements(Convert convert);

  Source& source_;
  std::vector<Index> shape_;
  Index count_ = 1;
  std::optional<Window> window_;
  bool fortran_order_ = false;
  bool swapped_ = false;
  char kind_ = 0;
  int item_bytes_ = 0;
};

/// What precedes the elements of a row-major array of floats of this size.
std::string npy_header(Index rows, Index cols, std::size_t item_bytes);
/// The same for any type and shape, as Python writes them: "<i8" and "5,".
std::string npy_header(std::string_view type, std::string_view shape);

}  // namespace cunmf::io
