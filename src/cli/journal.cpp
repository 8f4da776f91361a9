#include "cli/journal.hpp"

#include <utility>

#include <fmt/core.h>

#include "cli/console.hpp"
#include "cli/processes.hpp"

namespace cunmf::cli {
namespace {

namespace fs = std::filesystem;

// The output folder is made only once there is a whole result to put in it.
fs::path folder_for(const Arguments& arguments) {
  if (!arguments.checkpoint.empty()) return arguments.checkpoint;
  if (arguments.output.empty()) return "cunmf-rank.checkpoint";
  std::error_code absent;
  const fs::path output = fs::path(arguments.output) / "";
  if (fs::is_directory(output, absent)) return output / "cunmf.checkpoint";
  return output.parent_path() += ".checkpoint";
}

}  // namespace

RunJournal::RunJournal(const Arguments& arguments, Processes& processes)
    : CheckpointFolder(folder_for(arguments)),
      arguments_(arguments),
      is_alone_(processes.share(false).processes == 1) {
  if (arguments.checkpoint.empty()) return;
  processes.together([&] {
    if (processes.is_first()) check_writable();
  });
}

bool RunJournal::is_long() const {
  return std::chrono::steady_clock::now() - began_ > std::chrono::seconds(1);
}

void RunJournal::fit_finished(const FinishedFit& fit) {
  const bool is_survey = arguments_.output.empty();
  if (arguments_.quiet || is_survey || fit.is_resumed || !is_long()) return;
  aside(fmt::format("k = {}, restart {} of {}: loss {:.7g} after {} iterations", fit.k,
                    fit.restart + 1, arguments_.options.restarts, fit.loss, fit.iterations));
}

// Several processes finish their ranks in no order, so their table has to wait for the end.
void RunJournal::rank_finished(const RankSurvey& so_far) {
  if (is_alone_) return print_new_rows(so_far);
  if (!arguments_.quiet && is_long()) fmt::print(stderr, "{}", survey_row(so_far.scores.back()));
}

void RunJournal::print_new_rows(const RankSurvey& survey) {
  erase_bar();
  if (rows_printed_ == 0) fmt::print("{}", survey_heading(survey));
  for (; rows_printed_ < survey.scores.size(); ++rows_printed_) {
    fmt::print("{}", survey_row(survey.scores[rows_printed_]));
  }
  std::fflush(stdout);
}

void RunJournal::print_rest(const RankSurvey& survey) {
  print_new_rows(survey);
  print_recommendation(survey);
}

void RunJournal::keep(const std::string& name, std::string_view record) {
  if (arguments_.no_checkpoint || !failure().empty()) return;
  if (record.empty()) {
    waiting_.erase(name);
    return CheckpointFolder::keep(name, record);
  }
  waiting_[name] = record;
  const bool is_named = !arguments_.checkpoint.empty();
  if (!is_named && !is_long()) return;
  for (const auto& [its_name, its_record] : std::exchange(waiting_, {})) {
    CheckpointFolder::keep(its_name, its_record);
  }
  if (!failure().empty()) {
    note(fmt::format("finished fits are not being kept ({}); name another folder with --checkpoint",
                     failure()));
  } else if (!is_named && !arguments_.quiet && !std::exchange(has_told_where_, true)) {
    note(fmt::format("finished fits are kept in {}; if this stops, the same command resumes",
                     folder().string()));
  }
}

std::string RunJournal::find(const std::string& name) {
  std::string record = arguments_.no_checkpoint ? "" : CheckpointFolder::find(name);
  if (!record.empty() && !std::exchange(has_told_where_, true)) {
    note(fmt::format("resuming from the fits in {}", folder().string()));
  }
  return record;
}

void RunJournal::finish() {
  if (arguments_.checkpoint.empty()) discard();
}

}  // namespace cunmf::cli
