// Some refusals name the setting that settles them. A front end says how its users write one.
#pragma once

#include <string>
#include <string_view>

namespace cunmf {

/// A field of ReadOptions or Matching and, unless it is empty, a value, both as C++ writes them:
/// {"header", "true"}, {"decimal", "','"}, {"absent", "Absent::zero"}.
struct Setting {
  std::string_view field;
  std::string value;
};

using Spelling = std::string (*)(const Setting&);

inline std::string spell_in_cpp(const Setting& setting) {
  return std::string(setting.field) + (setting.value.empty() ? "" : " = ") + setting.value;
}

}  // namespace cunmf
