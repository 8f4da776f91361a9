// What a command shows and keeps of its fits while it runs.
#pragma once

#include <chrono>
#include <map>

#include <cunmf/checkpoint.hpp>

#include "cli/commands.hpp"

namespace cunmf::cli {

/// Unless --checkpoint names a folder, a run keeps its fits near its output once it has proved
/// long, and finish() removes them.
class RunJournal : public CheckpointFolder {
 public:
  RunJournal(const Arguments& arguments, Processes& processes);

  void fit_finished(const FinishedFit& fit) override;
  void rank_finished(const RankSurvey& so_far) override;
  void keep(const std::string& name, std::string_view record) override;
  std::string find(const std::string& name) override;

  /// Prints the rows that have not been, and the recommendation.
  void print_rest(const RankSurvey& survey);
  /// For when the result is safe.
  void finish();

 private:
  [[nodiscard]] bool is_long() const;
  void print_new_rows(const RankSurvey& survey);

  const Arguments& arguments_;
  bool is_alone_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::map<std::string, std::string> waiting_;
  std::size_t rows_printed_ = 0;
  bool has_told_where_ = false;
};

}  // namespace cunmf::cli
