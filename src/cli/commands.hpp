// The subcommands, and the arguments that main.cpp parses for them.
#pragma once

#include <string>
#include <vector>

#include <cunmf/matching.hpp>
#include <cunmf/options.hpp>
#include <cunmf/programs.hpp>
#include <cunmf/read.hpp>
#include <cunmf/survey.hpp>
#include <cunmf/topics.hpp>

namespace cunmf::cli {

class Processes;

enum class Precision { automatic, f32, f64 };
enum class Table { proportions, components, weights, W, H };

struct Arguments {
  std::string input;
  std::string result;  ///< a folder to read
  std::string output;

  ReadOptions reading;
  Documents documents = Documents::rows;
  Precision precision = Precision::automatic;
  bool tfidf = false;
  Absent absent = Absent::error;

  Options options;
  bool missing_is_given = false;  ///< if not, a transform does as the fit did
  Index k = 0;
  std::string init_w;
  std::string init_h;
  std::string trace;
  bool consensus = false;
  double outlier_threshold = default_outlier_threshold;

  std::string checkpoint;
  bool no_checkpoint = false;

  std::vector<Index> ranks;
  Index genes = default_program_genes;
  HoldOut hold_out = HoldOut::automatic;

  TopicOptions listing;
  std::vector<NewName> names;
  Table table = Table::proportions;
  bool quiet = false;
};

inline constexpr Index consensus_restarts = 20;
inline constexpr Index survey_restarts = 3;

/// A setting as a flag.
std::string spell_as_flag(const Setting& setting);

void run_fit(const Arguments& arguments, Processes& processes);
void run_transform(const Arguments& arguments, Processes& processes);
void run_rank(const Arguments& arguments, Processes& processes);
void run_programs(Arguments arguments, Processes& processes);
void run_topics(const Arguments& arguments);
void run_name(const Arguments& arguments);
void run_report(const Arguments& arguments);
void run_export(const Arguments& arguments);
void run_info();

void print_summary(const Report& report, Index k, const Options& options);
std::string survey_heading(const RankSurvey& survey);
std::string survey_row(const RankScore& score);
void print_recommendation(const RankSurvey& survey);

}  // namespace cunmf::cli
