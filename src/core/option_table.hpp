// The fields of Options that hold plain values. The range checks, the comparison across processes,
// a model's transform, fit.json, the command and Python all go by this table.
#pragma once

#include <array>
#include <cstdint>
#include <utility>
#include <variant>

#include <cunmf/options.hpp>

namespace cunmf {

enum class Role {
  objective,  // what is minimised; a model keeps it for new data
  draws,      // random starts
  fit,        // the rest of what only a fit needs
  method,     // how to solve, and when to stop
  resources,  // where; processes may differ in it
};

inline constexpr Index unbounded = INT64_MAX - 1;

struct OptionField {
  const char* name;  // in C++ and fit.json
  std::variant<bool Options::*, int Options::*, Index Options::*, std::uint64_t Options::*,
               double Options::*, Solver Options::*, Init Options::*, Order Options::*,
               Missing Options::*, Device Options::*>
      member;
  Role role;
  const char* flag;     // of the command
  const char* keyword;  // of Python; empty where the package works the value out
  const char* help;
  Index least = 0;  // of a signed or real number
  Index most = unbounded;
};

inline constexpr auto option_table = std::to_array<OptionField>({
    {"beta", &Options::beta, Role::objective, "--loss", "beta_loss",
     "Default frobenius; Kullback-Leibler suits counts, Itakura-Saito spectra", -unbounded},
    {"alpha_w", &Options::alpha_w, Role::objective, "--alpha-w", "alpha_W",
     "Penalty on W, scaled as scikit-learn's"},
    {"alpha_h", &Options::alpha_h, Role::objective, "--alpha-h", "alpha_H", "Penalty on H"},
    {"l1_ratio", &Options::l1_ratio, Role::objective, "--l1-ratio", "l1_ratio",
     "The penalties' mix, from 0 (L2) to 1 (L1)", 0, 1},
    {"missing", &Options::missing, Role::objective, "--missing", "missing",
     "Refuse NaN and empty cells, leave them out, or leave out unstored entries too"},

    {"restarts", &Options::restarts, Role::draws, "--restarts", "", "Random starts", 1, 1'000'000},
    {"seed", &Options::seed, Role::draws, "--seed", "", "Of random starts (default 0)"},

    {"init", &Options::init, Role::fit, "--init", "init", "How to start"},
    {"order", &Options::order, Role::fit, "--order", "order", "Which factor changes first"},
    {"fixed_components", &Options::fixed_components, Role::fit, "--fixed-components", "",
     "Hold the first rows of --init-h as given"},
    {"svd_error", &Options::svd_error, Role::fit, "--svd-error", "svd_error",
     "Also report the rank-k SVD's error"},
    {"epsilon", &Options::epsilon, Role::fit, "--epsilon", "epsilon",
     "Add this to every denominator; implies --solver mu"},
    {"strict", &Options::strict, Role::fit, "--strict", "strict",
     "Refuse a zero denominator; implies --solver mu"},
    {"shuffle", &Options::shuffle, Role::fit, "--shuffle", "shuffle",
     "Take the components in a random order; implies --solver cd"},

    {"solver", &Options::solver, Role::method, "--solver", "solver",
     "The best answer soonest, multiplicative updates, or HALS"},
    {"max_iterations", &Options::max_iterations, Role::method, "--max-iter", "max_iter",
     "The most iterations"},
    {"tolerance", &Options::tolerance, Role::method, "--tol", "tol",
     "When to stop; 0 runs exactly --max-iter"},

    {"device", &Options::device, Role::resources, "--device", "",
     "auto takes a GPU where that is sooner"},
    {"gpu", &Options::gpu, Role::resources, "--gpu", "", "Which GPU", -unbounded, INT32_MAX},
    {"threads", &Options::threads, Role::resources, "--threads", "n_threads",
     "CPU threads (default: all)", 0, 4096},
    {"allow_tf32", &Options::allow_tf32, Role::resources, "--tf32", "allow_tf32",
     "Let cuBLAS round float32 operands to TF32"},
});

// Calls visit(field, pointer to the member).
template <class Visit>
void for_each_option(const Visit& visit) {
  for (const OptionField& field : option_table) {
    std::visit([&](auto member) { visit(field, member); }, field.member);
  }
}

// For the same problem written as Vᵀ ≈ HᵀWᵀ.
inline Options transposed(Options options) {
  std::swap(options.alpha_w, options.alpha_h);
  options.order = options.order == Order::h_first ? Order::w_first : Order::h_first;
  return options;
}

// The command and Python let an option that only one solver or device has choose it.
inline void choose_what_is_implied(Options& options, bool traced) {
  if (options.solver == Solver::automatic && (options.epsilon != 0 || options.strict || traced)) {
    options.solver = Solver::mu;
  }
  const bool suits_cd = options.beta == frobenius && options.missing == Missing::error;
  if (options.solver == Solver::automatic && options.shuffle && suits_cd)
    options.solver = Solver::cd;
  if (options.device == Device::automatic && traced) options.device = Device::reference;
}

}  // namespace cunmf
