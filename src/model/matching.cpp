#include <cunmf/matching.hpp>

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include <fmt/core.h>

#include <cunmf/error.hpp>

#include "core/excerpt.hpp"

namespace cunmf {
namespace {

// What a data frame has where nobody has named its columns.
bool is_numbering(const Labels& names) {
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (names[place] != std::to_string(place)) return false;
  }
  return true;
}

struct Occurrences {
  std::vector<Index> given;  // places
  std::size_t wanted = 0;
  std::size_t paired = 0;
};

// How many names have some property, and the first of them.
struct Tally {
  Index count = 0;
  std::string_view first;

  void add(std::string_view name) {
    if (count++ == 0) first = name;
  }
};

void check_absent(const Tally& absent, Index wanted, const Sides& sides,
                  const std::optional<Matching>& matching) {
  const bool shares_some = absent.count < wanted;
  if (absent.count == 0 || (shares_some && matching && matching->absent != Absent::error)) return;
  std::string advice;
  if (!shares_some) {
    advice = "; no name is shared, so check the names, or remove one side's to match by position";
  } else if (matching) {
    advice = fmt::format(
        "; pass {} to solve on the {} shared {}s alone, or {} to count the others as zeros, as "
        "suits words that did not occur",
        matching->spell({"absent", "Absent::shared"}), wanted - absent.count, sides.noun,
        matching->spell({"absent", "Absent::zero"}));
  }
  throw InvalidInput(fmt::format("{} lacks {} of {}'s {} {}s, first {}{}", sides.given,
                                 absent.count, sides.wanted, wanted, sides.noun,
                                 excerpt(absent.first), advice));
}

}  // namespace

Match match_names(const Labels& given, const Labels& wanted, const Sides& sides,
                  const std::optional<Matching>& matching) {
  if (given.empty() || wanted.empty() || given == wanted) return {};
  std::unordered_map<std::string_view, Occurrences> names;
  for (Index place = 0; place < std::ssize(given); ++place) {
    names[given[place]].given.push_back(place);
  }
  for (const std::string& name : wanted) ++names[name].wanted;

  Tally absent;
  Tally unknown;
  for (const std::string& name : wanted) {
    if (names[name].given.empty()) absent.add(name);
  }
  for (const std::string& name : given) {
    if (names[name].wanted == 0) unknown.add(name);
  }
  const int numberings = int{is_numbering(given)} + int{is_numbering(wanted)};
  if (numberings == 2 || (numberings == 1 && absent.count > 0 && unknown.count > 0)) return {};
  check_absent(absent, std::ssize(wanted), sides, matching);

  Match match;
  Tally repeated;
  Tally unclear;
  for (const std::string& name : wanted) {
    Occurrences& found = names[name];
    const bool can_pair = found.given.size() == found.wanted;
    match.sources.push_back(can_pair ? found.given[found.paired++] : Match::none);
    if (found.paired == 2) repeated.add(name);
    if (!can_pair && !found.given.empty()) unclear.add(name);
  }
  // Leaving such a name out guesses nothing, so it is allowed where absent ones are left out.
  const bool may_leave_out = matching && absent.count + unclear.count < std::ssize(wanted);
  if (unclear.count > 0 && !(may_leave_out && matching->absent == Absent::shared)) {
    const Occurrences& found = names[unclear.first];
    throw InvalidInput(fmt::format(
        "the {}s named {} cannot be paired: {} has {}, and {} has {}; {}give each its own name",
        sides.noun, excerpt(unclear.first), sides.given, found.given.size(), sides.wanted,
        found.wanted,
        may_leave_out ? fmt::format("pass {} to leave them out, or ",
                                    matching->spell({"absent", "Absent::shared"}))
                      : ""));
  }
  const auto tell = [&](const Tally& tally, const std::string& what) {
    if (tally.count == 0) return;
    match.notes.push_back(fmt::format("{}: {}, first {}", what, tally.count, excerpt(tally.first)));
  };
  tell(unknown,
       fmt::format("{}s of {} that {} lacks were left out", sides.noun, sides.given, sides.wanted));
  // A few words are all that most documents have, but a few measurements say little.
  if (matching && matching->absent == Absent::shared &&
      10 * absent.count > 9 * std::ssize(wanted)) {
    match.notes.push_back(fmt::format("{} has only {} of {}'s {} {}s", sides.given,
                                      std::ssize(wanted) - absent.count, sides.wanted,
                                      wanted.size(), sides.noun));
  }
  tell(repeated, fmt::format("names of several {}s were paired in their order", sides.noun));
  tell(unclear, fmt::format("{}s whose repeated name cannot be paired were left out", sides.noun));
  return match;
}

}  // namespace cunmf
