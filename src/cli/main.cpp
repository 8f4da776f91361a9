// The commands that fit, and the exit codes.
#include <cstdio>
#include <new>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <cunmf/error.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "cli/processes.hpp"
#include "io/names.hpp"
#include "io/text.hpp"

namespace cunmf::cli {
namespace {

enum ExitCode { success = 0, data_error = 1, usage_error = 2, system_error = 3 };

void add_model(CLI::App& app, Arguments& to, const std::string& restarts_help) {
  app.option_defaults()->group("Input");
  add_choice(app, "--documents", to.documents, io::names_of(Documents{}),
             "Where the documents or samples are (default rows)");
  app.add_flag("--tfidf", to.tfidf, "Weigh counts by tf-idf");
  add_choice(app, "--precision", to.precision,
             Choices<Precision>{{"f32", Precision::f32}, {"f64", Precision::f64}},
             "Default f32, unless the values or the device need f64");
  app.option_defaults()->group("Model");
  add_fields(app, to.options, Role::objective);
  add_fields(app, to.options, Role::draws);
  app.get_option("--restarts")->description(restarts_help);
}

CLI::Option* add_outlier_threshold(CLI::App& app, Arguments& to) {
  return app
      .add_option("--outlier-threshold", to.outlier_threshold,
                  fmt::format("Drop components so far from their neighbours (default {})",
                              to.outlier_threshold))
      ->check(
          [](const std::string& text) { return io::to_number(text) > 0 ? "" : "must be above 0"; });
}

void add_checkpoint(CLI::App& app, Arguments& to) {
  app.option_defaults()->group("Resuming (a long run keeps its finished fits until it ends)");
  auto* folder =
      add_path(app, "--checkpoint", to.checkpoint, "DIR", "Keep them here, and for good");
  app.add_flag("--no-checkpoint", to.no_checkpoint, "Keep none, and use none")->excludes(folder);
}

void add_fit(CLI::App& root, Arguments& to, Processes& processes) {
  CLI::App& app = *root.add_subcommand("fit", "Factorize a matrix: V ≈ W · H");
  add_count(app, "-k", to.k, 1, "The number of components, or topics", max_rank)->required();
  add_path(app, "-o,--output", to.output, "DIR", "The folder for the result")->required();
  add_input(app, to);
  add_model(app, to,
            fmt::format("Keep the best of so many random starts (default 1; {} with --consensus)",
                        consensus_restarts));
  auto* consensus =
      app.add_flag("--consensus", to.consensus, "Merge the restarts, and report stability");
  add_outlier_threshold(app, to)->needs(consensus);
  add_fields(app, to.options, Role::fit);
  auto* init_h = add_path(app, "--init-h", to.init_h, "FILE", "The starting H, matched by name")
                     ->excludes("--init")
                     ->excludes(consensus);
  add_path(app, "--init-w", to.init_w, "FILE", "The starting W")->needs(init_h);
  app.get_option("--fixed-components")->needs(init_h);
  app.get_option("--strict")->excludes("--epsilon");
  add_path(app, "--trace", to.trace, "FILE",
           "Write every half step as JSON; implies --device reference --solver mu")
      ->excludes(consensus);
  add_running(app, to);
  add_checkpoint(app, to);
  app.footer(R"(Examples:
  cunmf fit counts.mtx.gz -k 20 --tfidf --column-labels terms.txt -o news
  cunmf fit filtered_feature_bc_matrix -k 10 --loss kl --consensus -o cells
  cunmf fit ratings.csv -k 5 --missing ignore -o tastes)");
  app.callback([&] {
    if (to.consensus && app.count("--restarts") == 0) to.options.restarts = consensus_restarts;
    run_fit(to, processes);
  });
}

void add_transform(CLI::App& root, Arguments& to, Processes& processes) {
  CLI::App& app = *root.add_subcommand("transform", "Express new documents in a fit's components");
  add_result(app, to);
  add_path(app, "-o,--output", to.output, "DIR2", "The folder for the result")->required();
  add_input(app, to);
  app.option_defaults()->group(
      "Terms of the fit that the input lacks (refused unless one is given)");
  auto* shared = app.add_flag_callback(
      "--shared-only", [&] { to.absent = Absent::shared; },
      "Solve on the shared terms alone, as suits genes that were not measured");
  app.add_flag_callback(
         "--absent-as-zero", [&] { to.absent = Absent::zero; },
         "Count them as zeros, as suits words that did not occur")
      ->excludes(shared);
  add_running(app, to);
  app.footer(R"(Terms are matched by name. The loss, penalties and tf-idf weights are the fit's.

Example:
  cunmf transform news today.mtx --column-labels today.txt --absent-as-zero -o today)");
  app.callback([&] {
    to.missing_is_given = app.count("--missing") > 0;
    run_transform(to, processes);
  });
}

void add_ranks(CLI::App& app, Arguments& to) {
  app.add_option_function<std::vector<std::string>>(
         "-k", [&](const std::vector<std::string>& items) { to.ranks = parse_ranks(items); },
         "The ranks to try: 2..20, 10..100:10 or 5,10,20")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("RANKS")
      ->required();
}

void add_rank(CLI::App& root, Arguments& to, Processes& processes) {
  CLI::App& app = *root.add_subcommand("rank", "Choose k by the error on held-out data");
  add_ranks(app, to);
  add_choice(app, "--hold-out", to.hold_out,
             Choices<HoldOut>{{"auto", HoldOut::automatic},
                              {"thinning", HoldOut::thinning},
                              {"blocks", HoldOut::blocks}},
             "auto holds out blocks, under KL for counts; thinning suits only Poisson counts");
  add_input(app, to);
  add_model(app, to, fmt::format("Fits at each rank (default {})", survey_restarts));
  add_running(app, to);
  add_checkpoint(app, to);
  app.footer("Example:\n  cunmf rank docword.kos.txt.gz -k 5..40:5");
  app.callback([&] {
    if (app.count("--restarts") == 0) to.options.restarts = survey_restarts;
    run_rank(to, processes);
  });
}

void add_programs(CLI::App& root, Arguments& to, Processes& processes) {
  CLI::App& app = *root.add_subcommand("programs", "Find gene programs in raw single-cell counts");
  app.preparse_callback([&](std::size_t) { to.options = program_options(); });
  add_ranks(app, to);
  add_path(app, "-o,--output", to.output, "DIR", "The folder for the model and cNMF's tables")
      ->required();
  add_count(app, "--genes", to.genes, 1,
            fmt::format("How many overdispersed genes to fit (default {})", to.genes));
  add_fields(app, to.options, Role::draws);
  app.get_option("--restarts")
      ->description(fmt::format("Fits at each rank (default {})", default_program_restarts));
  add_outlier_threshold(app, to);
  add_input(app, to);
  app.remove_option(app.get_option("--missing"));
  app.option_defaults()->group("Input");
  add_choice(app, "--documents", to.documents, io::names_of(Documents{}),
             "Where the cells are (default rows)");
  add_running(app, to);
  add_checkpoint(app, to);
  app.footer(
      R"(The restarts stay in DIR/restarts, so one of the same ranks, or another threshold, needs no new fits.

Examples:
  cunmf programs cells.h5ad --layer counts -k 5..15 -o programs
  cunmf programs cells.h5ad --layer counts -k 9 --outlier-threshold 0.1 -o programs
  cunmf transform programs other.h5ad -o other)");
  app.callback([&] { run_programs(to, processes); });
}

int run(int argc, char** argv, Processes& processes) {
  // Before parsing, so that a bad flag is reported once.
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "fit" || command == "transform" || command == "rank" || command == "programs") {
    processes.join();
  }

  Arguments arguments;
  CLI::App app("Non-negative matrix factorization on GPU and CPU", "cunmf");
  app.set_version_flag("--version", "cunmf " CUNMF_VERSION);
  app.require_subcommand(0, 1);
  add_fit(app, arguments, processes);
  add_transform(app, arguments, processes);
  add_rank(app, arguments, processes);
  add_programs(app, arguments, processes);
  add_viewers(app, arguments);
  app.add_subcommand("info", "Show the version, the CPU and the GPUs")
      ->footer("Example:\n  cunmf info")
      ->callback(run_info);
  app.footer(R"(Examples:
  cunmf fit counts.mtx.gz -k 20 --tfidf --column-labels terms.txt -o news
  cunmf topics news
  cunmf fit --help

Exit codes: 1 for bad data, 2 for bad usage, 3 for a failure of disk, memory or GPU.)");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    const ExitCode code = error.get_exit_code() == 0 ? success : usage_error;
    processes.fail([&] { app.exit(error); }, code);
    return code;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return usage_error;
  }
  if (std::fflush(stdout) != 0) throw WriteError("cannot write to standard output");
  return success;
}

}  // namespace

}  // namespace cunmf::cli

int main(int argc, char** argv) {
  using namespace cunmf::cli;
  handle_signals();
  Processes processes;
  const auto fail = [&](const char* message, ExitCode code) {
    processes.fail([&] { std::fprintf(stderr, "cunmf: %s\n", message); }, code);
    return code;
  };
  try {
    return run(argc, argv, processes);
  } catch (const cunmf::InvalidOption& error) {
    return fail(error.what(), usage_error);
  } catch (const cunmf::InvalidInput& error) {
    return fail(error.what(), data_error);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", system_error);
  } catch (const std::exception& error) {
    return fail(error.what(), system_error);
  }
}
