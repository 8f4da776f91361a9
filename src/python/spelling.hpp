#pragma once

#include <string>

#include <fmt/core.h>

#include <cunmf/advice.hpp>

namespace cunmf::python {

inline std::string spell_as_keyword(const Setting& setting) {
  if (setting.field == "allow_missing") return "missing='ignore'";
  if (setting.field == "long_form") return "long=True";
  const auto& [field, value] = setting;
  if (value.starts_with('{'))
    return fmt::format("{}=[{}]", field, value.substr(1, value.size() - 2));
  if (value.empty()) return std::string(field);
  if (value == "true") return fmt::format("{}=True", field);
  if (value == "false") return fmt::format("{}=False", field);
  const auto scope = value.find("::");
  if (scope != std::string::npos) return fmt::format("{}='{}'", field, value.substr(scope + 2));
  return fmt::format("{}={}", field, value);
}

}  // namespace cunmf::python
