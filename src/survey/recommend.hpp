// From held-out losses to a recommended rank.
#pragma once

#include <map>

#include <cunmf/survey.hpp>

#include "survey/scorer.hpp"

namespace cunmf {

struct Trial {
  GroupLosses held_out;
  bool is_exact = false;  // the fit left nothing for a further component to explain
};

// For each rank that was scored, and for k = 1.
using Trials = std::map<Index, Trial>;

// Sets the survey's best rank, plateau, edge and rule from its scores.
void recommend(RankSurvey& survey, const Trials& trials);

}  // namespace cunmf
