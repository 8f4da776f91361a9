#pragma once

#include <functional>
#include <vector>

#include "kernels/steps.hpp"

namespace cunmf::reference {

struct Entry {
  Index col;
  double value;
};

// V or its transpose, as the stored entries of each row.
struct Rows {
  std::vector<std::vector<Entry>> entries;
  Index cols = 0;
};

// Every entry of a row that is not missing, zeros included.
std::vector<Entry> observed_entries(const Rows& V, Index row, Missing missing);

// The loss at one entry. Its slope is the denominator less the numerator.
struct LossAt {
  double value;
  double numerator;
  double denominator;
  double curvature;
};

LossAt loss_at(double v, double y, const Step<double>& step);

using Trace = std::function<void(const TraceStep&)>;

// These are RowBlock's calls.
void sum_moments(const Rows& V, const Step<double>& step);
void measure(const Rows& V, const Step<double>& step);
void update(const Rows& V, const Step<double>& step, const Update<double>& update,
            const Trace& trace = {});
void solve_rows(const Rows& V, const Step<double>& step, const RowSolve<double>& solve);
// Returns each fit's divergence, for apply().
std::vector<double> accumulate(const Rows& V, const Step<double>& step, Sums<double> sums);
void apply(const Rows& V, const Step<double>& step, const Update<double>& update, Sums<double> sums,
           RowRange rows, const std::vector<double>& divergences);

}  // namespace cunmf::reference
