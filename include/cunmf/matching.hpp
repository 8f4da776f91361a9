// Pairing two lists of names. Everything that matches rows or columns by name does it here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <cunmf/advice.hpp>
#include <cunmf/dataset.hpp>
#include <cunmf/export.hpp>

namespace cunmf {

/// What to do about a model's terms that new data lacks.
enum class Absent {
  error,
  shared,  ///< solve on the shared terms alone: the others were not measured
  zero,    ///< count them as zeros: they were looked for and did not occur
};

struct Matching {
  Absent absent = Absent::error;
  Spelling spell = spell_in_cpp;
};

/// What the messages call the two sides, and one of the things that are named.
struct Sides {
  const char* given = "the input";
  const char* wanted = "the model";
  const char* noun = "column";
};

struct Match {
  static constexpr Index none = -1;

  /// For each wanted name, its place among the given ones, or `none`. Empty if the two sides go
  /// together by position, because their names are the same or one side has none.
  std::vector<Index> sources;
  std::vector<std::string> notes;
};

/// Given names that are not wanted are left out, with a note. A wanted name that is not given is
/// refused, unless `matching` allows it. A repeated name is paired in order, if it occurs equally
/// often on both sides; otherwise it is refused, or with Absent::shared left out. The numbering 0,
/// 1, 2, ... counts as names only if one side's names are all among the other's.
CUNMF_API Match match_names(const Labels& given, const Labels& wanted, const Sides& sides = {},
                            const std::optional<Matching>& matching = std::nullopt);

}  // namespace cunmf
