// The command that finds gene programs.
#include <filesystem>

#include <fmt/core.h>

#include <cunmf/io.hpp>
#include <cunmf/programs.hpp>

#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/journal.hpp"
#include "cli/processes.hpp"
#include "cli/read_input.hpp"
#include "core/excerpt.hpp"

namespace cunmf::cli {
namespace {

void print_survey(const ProgramSurvey& survey) {
  fmt::print("{:>5} {:>11} {:>16} {:>14}\n", "k", "silhouette", "least stability", "error");
  for (const ProgramScore& score : survey.scores) {
    fmt::print("{:>5} {:>11.4f} {:>16.4f} {:>14.7g}\n", score.k, score.silhouette,
               score.least_stability, score.error);
  }
  if (survey.scores.size() == 1) return;
  fmt::print("\nrecommended k: {}\nrule: {}\n", survey.best, survey.rule);
  if (survey.at_edge) fmt::print("The best k is at the edge of the range; try a wider one.\n");
}

void print_programs(const GenePrograms& programs, const Labels& genes) {
  constexpr Index top = 10;
  fmt::print("\n{} of {} pooled components were outliers\n",
             std::ranges::count(programs.clusters, -1), programs.clusters.size());
  for (Index program = 0; program < programs.gene_scores.rows; ++program) {
    fmt::print("program {:<2}  stability {:.2f}", program + 1, programs.stability[program]);
    const char* separator = "  ";
    for (const Index gene : top_genes(programs.gene_scores.view(), program, top)) {
      fmt::print("{}{}", std::exchange(separator, ", "),
                 genes.empty() ? std::to_string(gene) : printable(genes[gene]));
    }
    fmt::print("\n");
  }
}

void find_programs(const CellCounts& cells, const Arguments& arguments, Options options) {
  ProgramSurvey survey;
  {
    const ProgressBar bar(options, arguments.quiet);
    survey = survey_programs(cells, arguments.ranks, options);
  }
  if (!arguments.quiet) print_survey(survey);
  // One rank is a choice that has been made, and must not erase the survey that led to it.
  if (survey.scores.size() > 1) {
    write_out([&](const Cancelled&) { save_tables(survey.scores, arguments.output); });
  }
  for (const ComponentPool& pool : survey.pools) {
    GenePrograms programs;
    try {
      programs = gene_programs(cells, pool, arguments.outlier_threshold, options);
    } catch (const InvalidInput& error) {
      if (pool.k == survey.best) throw;
      note(fmt::format("k = {} has no tables: {}", pool.k, error.what()));
      continue;
    }
    write_out([&](const Cancelled&) { save_tables(programs, arguments.output); });
    if (pool.k != survey.best) continue;
    tell_of_gpu_failure(programs.gpu_failure);
    programs.input = arguments.input;
    programs.sources = input_files(arguments);
    write_out([&](const Cancelled& cancelled) { save(programs, arguments.output, cancelled); });
    if (!arguments.quiet) print_programs(programs, cells.gene_labels);
  }
}

}  // namespace

void run_programs(Arguments arguments, Processes& processes) {
  if (processes.share(false).processes > 1) {
    throw InvalidOption(fmt::format("gene programs run in one process; {}", how_to_run_apart));
  }
  check_job(arguments, processes);
  // They are small, and another k or threshold then needs no new fits.
  if (arguments.checkpoint.empty() && !arguments.no_checkpoint) {
    arguments.checkpoint = std::filesystem::path(arguments.output) / "restarts";
  }
  RunJournal journal(arguments, processes);
  Options options = arguments.options;
  options.journal = &journal;
  std::visit(
      [&](const auto& data) {
        tell(data.notes);
        const CellCounts cells = prepare_counts(data, arguments.genes, options);
        tell(cells.notes);
        check_tables(arguments.output, cells.weights,
                     {arguments.ranks, arguments.outlier_threshold, arguments.ranks.size() > 1});
        if (!arguments.quiet) {
          fmt::print("{}: {} cells × {} genes, of which {} are fitted\n\n", arguments.output,
                     cells.totals.size(), cells.mean.size(), cells.genes.size());
        }
        find_programs(cells, arguments, options);
      },
      read_input(arguments, options, Precision::automatic, processes, {}));
}

}  // namespace cunmf::cli
