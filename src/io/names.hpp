// What the options are called on the command line, in Python and in fit.json.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include <cunmf/dataset.hpp>
#include <cunmf/options.hpp>
#include <cunmf/result.hpp>

namespace cunmf::io {

template <class Enum, std::size_t count>
using Names = std::array<std::pair<std::string_view, Enum>, count>;

constexpr Names<Solver, 3> names_of(Solver) {
  return {{{"auto", Solver::automatic}, {"mu", Solver::mu}, {"cd", Solver::cd}}};
}
constexpr Names<Init, 5> names_of(Init) {
  return {{{"auto", Init::automatic},
           {"random", Init::random},
           {"nndsvd", Init::nndsvd},
           {"nndsvda", Init::nndsvda},
           {"nndsvdar", Init::nndsvdar}}};
}
constexpr Names<Device, 4> names_of(Device) {
  return {{{"auto", Device::automatic},
           {"cpu", Device::cpu},
           {"cuda", Device::cuda},
           {"reference", Device::reference}}};
}
constexpr Names<Order, 2> names_of(Order) {
  return {{{"h-first", Order::h_first}, {"w-first", Order::w_first}}};
}
constexpr Names<Missing, 3> names_of(Missing) {
  return {{{"error", Missing::error},
           {"ignore", Missing::ignore},
           {"ignore-absent", Missing::ignore_absent}}};
}
constexpr Names<Documents, 2> names_of(Documents) {
  return {{{"rows", Documents::rows}, {"columns", Documents::columns}}};
}
// Stored results hold these, so they must stay as they are even if to_string() changes.
constexpr Names<StopReason, 5> names_of(StopReason) {
  return {{{"running", StopReason::running},
           {"converged", StopReason::converged},
           {"iteration limit", StopReason::iteration_limit},
           {"limit of precision", StopReason::precision_limit},
           {"cancelled", StopReason::cancelled}}};
}

template <class Enum>
std::string_view name_of(Enum value) {
  for (const auto& [name, named] : names_of(value)) {
    if (named == value) return name;
  }
  return "";
}

template <class Enum>
std::optional<Enum> from_name(std::string_view text) {
  for (const auto& [name, named] : names_of(Enum{})) {
    if (name == text) return named;
  }
  return std::nullopt;
}

}  // namespace cunmf::io
