// Refusals of bad options, shapes and values, each with its cause.
#pragma once

#include <string>
#include <string_view>

#include <cunmf/matrix.hpp>
#include <cunmf/options.hpp>

namespace cunmf {

inline constexpr Index max_extent = INT32_MAX;
inline constexpr Index max_rank = 16384;

void check_options(const Options& options, Index k);

void check_extents(std::string_view name, Index rows, Index cols);

void check_shape(std::string_view name, Index rows, Index cols, Index expected_rows,
                 Index expected_cols);

// Everything that can be checked without reading the arrays.
template <class T>
void check_view(const MatrixView<T>& V, const Options& options = {});

[[noreturn]] void refuse_entry(std::string_view name, double value, Index row, Index col,
                               Index count);

}  // namespace cunmf
