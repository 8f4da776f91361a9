// Choosing terms, and what goes with them, by their places.
#pragma once

#include <vector>

#include <cunmf/matching.hpp>

namespace cunmf {

// With no places, all of the values.
template <class Value>
std::vector<Value> taken(const std::vector<Value>& values, const std::vector<Index>& places) {
  if (values.empty() || places.empty()) return values;
  std::vector<Value> kept;
  kept.reserve(places.size());
  for (const Index place : places) kept.push_back(values[place]);
  return kept;
}

// Takes the absent terms out of `sources`, and returns the places of the others.
inline std::vector<Index> keep_shared(std::vector<Index>& sources) {
  std::vector<Index> shared;
  for (Index place = 0; place < std::ssize(sources); ++place) {
    if (sources[place] != Match::none) shared.push_back(place);
  }
  std::erase(sources, Match::none);
  return shared;
}

}  // namespace cunmf
