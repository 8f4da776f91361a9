#pragma once

#include "kernels/newton_steps.hpp"
#include "reference/half_step.hpp"

namespace cunmf::reference {

// These are RowBlock's calls.
void update(const Rows& V, const Step<double>& step, const NewtonUpdate<double>& update);
void solve_rows(const Rows& V, const Step<double>& step, const NewtonSolve<double>& solve);
void accumulate(const Rows& V, const Step<double>& step, double* models);
void apply(const Step<double>& step, const NewtonUpdate<double>& update, const double* models,
           RowRange rows);

}  // namespace cunmf::reference
