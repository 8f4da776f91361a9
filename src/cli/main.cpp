// The flags of the cunmf command, and its exit codes.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <limits>
#include <new>
#include <type_traits>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <cunmf/error.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/processes.hpp"
#include "core/option_table.hpp"
#include "io/names.hpp"
#include "io/text.hpp"

namespace cunmf::cli {
namespace {

enum ExitCode { success = 0, data_error = 1, usage_error = 2, system_error = 3 };

constexpr Index max_rank = 1 << 20;

template <class Value>
using Choices = std::initializer_list<std::pair<std::string_view, Value>>;

template <class Target, class Names>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, Target& target, const Names& names,
                        const std::string& help) {
  std::string listed;
  for (const auto& choice : names) listed.append(listed.empty() ? "" : "|").append(choice.first);
  const auto choose = [&target, flag, listed,
                       choices = std::vector(names.begin(), names.end())](const std::string& text) {
    for (const auto& [name, value] : choices) {
      if (name != text) continue;
      target = value;
      return;
    }
    throw CLI::ValidationError(flag, fmt::format("{} is not one of {}", text, listed));
  };
  return app.add_option_function<std::string>(flag, choose, help)->type_name(listed);
}

// Always decimal: CLI11 would read 010 as eight.
template <class Target>
CLI::Option* add_count(CLI::App& app, const std::string& flag, Target& target, std::uint64_t least,
                       const std::string& help,
                       std::uint64_t most = std::numeric_limits<int>::max()) {
  const auto parse = [=, &target](const std::string& text) {
    std::uint64_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc() || *end != '\0' || count < least || count > most) {
      throw CLI::ValidationError(
          flag, fmt::format("{} is not a whole number from {} to {}", text, least, most));
    }
    target = count;
  };
  return app.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

template <class Path>
CLI::Option* add_path(CLI::App& app, const std::string& flag, Path& target, const char* kind,
                      const std::string& help) {
  const auto not_empty = [](const std::string& path) { return path.empty() ? "is empty" : ""; };
  const auto set = [&target](const std::string& path) { target = path; };
  return app.add_option_function<std::string>(flag, set, help)->type_name(kind)->check(not_empty);
}

double parse_loss(const std::string& text) {
  if (text == "frobenius") return frobenius;
  if (text == "kl") return kullback_leibler;
  if (text == "is") return itakura_saito;
  if (const auto beta = io::to_number(text); beta && std::isfinite(*beta)) return *beta;
  throw CLI::ValidationError("--loss", text + " is not frobenius, kl, is or a number");
}

template <class Value>
void add_field(CLI::App& app, const OptionField& field, Value& target) {
  std::string help = field.help;
  if constexpr (std::is_enum_v<Value>) {
    add_choice(app, field.flag, target, io::names_of(target), help);
  } else if constexpr (std::is_same_v<Value, bool>) {
    app.add_flag(field.flag, target, help);
  } else {
    if (field.role == Role::method) help += fmt::format(" (default {})", target);
    if constexpr (std::is_integral_v<Value>) {
      add_count(app, field.flag, target, std::max<Index>(field.least, 0), help,
                std::is_signed_v<Value> ? field.most : UINT64_MAX);
    } else if (field.name == std::string_view("beta")) {
      const auto set = [&target](const std::string& text) { target = parse_loss(text); };
      app.add_option_function<std::string>(field.flag, set, help)
          ->type_name("frobenius|kl|is|BETA");
    } else {
      app.add_option(field.flag, target, help);
    }
  }
}

// The options in the table that have this role. That of missing entries is listed with the input.
void add_fields(CLI::App& app, Options& options, Role role) {
  for_each_option([&](const OptionField& field, auto member) {
    if (field.role == role && app.get_option_no_throw(field.flag) == nullptr) {
      add_field(app, field, options.*member);
    }
  });
}

// Items such as 5, 2..20 and 10..100:10.
std::vector<Index> parse_ranks(const std::vector<std::string>& items) {
  std::vector<Index> ranks;
  for (const std::string_view item : items) {
    const auto rank = [&](std::string_view text, double least) {
      const double value = io::to_number(text).value_or(0);
      if (value >= least && value <= max_rank && value == std::floor(value)) {
        return static_cast<Index>(value);
      }
      throw CLI::ValidationError("-k", fmt::format("{} is not like 5, 2..20 or 10..100:10", item));
    };
    const std::string_view range = item.substr(0, item.find(':'));
    const std::size_t dots = range.find("..");
    const Index first = rank(range.substr(0, dots), 1);
    const Index last = dots == std::string_view::npos ? first : rank(range.substr(dots + 2), first);
    const Index step = range == item ? 1 : rank(item.substr(range.size() + 1), 1);
    for (Index k = first; k <= last; k += step) ranks.push_back(k);
  }
  return ranks;
}

void add_input(CLI::App& app, Arguments& to) {
  add_path(app, "INPUT", to.input, "", "Matrix Market, 10x folder, docword, .npy, .npz, CSV or TSV")
      ->required();
  app.option_defaults()->group("Input");
  add_path(app, "--row-labels", to.reading.row_labels, "FILE", "Names of the rows, one a line");
  add_path(app, "--column-labels", to.reading.column_labels, "FILE",
           "Names of the columns, one a line");
  for (const OptionField& field : option_table) {
    if (field.name == std::string_view("missing")) add_field(app, field, to.options.missing);
  }
  app.option_defaults()->group("CSV and TSV (worked out from the file unless given)");
  const Choices<bool> yes_or_no = {{"yes", true}, {"no", false}};
  add_choice(app, "--header", to.reading.header, yes_or_no, "The first row names the columns");
  add_choice(app, "--row-names", to.reading.row_names, yes_or_no,
             "The first column names the rows");
  add_choice(app, "--separator", to.reading.separator,
             Choices<char>{
                 {"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"bar", '|'}, {"space", ' '}},
             "What is between cells");
  add_choice(app, "--decimal", to.reading.decimal, Choices<char>{{"point", '.'}, {"comma", ','}},
             "The decimal mark");
  add_count(app, "--skip-lines", to.reading.skip_lines, 0, "Lines above the table");
}

void add_running(CLI::App& app, Arguments& to) {
  app.option_defaults()->group("Running");
  add_fields(app, to.options, Role::method);
  add_fields(app, to.options, Role::resources);
  app.add_flag("-q,--quiet", to.quiet, "No progress bar or summary");
}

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
  app.add_option("--outlier-threshold", to.outlier_threshold,
                 fmt::format("Drop components so far from their neighbours (default {})",
                             to.outlier_threshold))
      ->needs(consensus);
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
  app.footer(R"(Examples:
  cunmf fit counts.mtx.gz -k 20 --tfidf --column-labels terms.txt -o news
  cunmf fit filtered_feature_bc_matrix -k 10 --loss kl --consensus -o cells
  cunmf fit ratings.csv -k 5 --missing ignore -o tastes)");
  app.callback([&] {
    if (to.consensus && app.count("--restarts") == 0) to.options.restarts = consensus_restarts;
    run_fit(to, processes);
  });
}

void add_result(CLI::App& app, Arguments& to) {
  add_path(app, "DIR", to.result, "", "A folder that cunmf wrote")->required();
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

void add_rank(CLI::App& root, Arguments& to, Processes& processes) {
  CLI::App& app = *root.add_subcommand("rank", "Choose k by the error on held-out data");
  app.add_option_function<std::vector<std::string>>(
         "-k", [&](const std::vector<std::string>& items) { to.ranks = parse_ranks(items); },
         "The ranks to try: 2..20, 10..100:10 or 5,10,20")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("RANKS")
      ->required();
  add_choice(app, "--hold-out", to.hold_out,
             Choices<HoldOut>{{"auto", HoldOut::automatic},
                              {"thinning", HoldOut::thinning},
                              {"blocks", HoldOut::blocks}},
             "auto holds out blocks, under KL for counts; thinning suits only Poisson counts");
  add_input(app, to);
  add_model(app, to, fmt::format("Fits at each rank (default {})", survey_restarts));
  add_running(app, to);
  app.footer("Example:\n  cunmf rank docword.kos.txt.gz -k 5..40:5");
  app.callback([&] {
    if (app.count("--restarts") == 0) to.options.restarts = survey_restarts;
    run_rank(to, processes);
  });
}

void add_viewers(CLI::App& root, Arguments& to) {
  CLI::App& topics = *root.add_subcommand("topics", "List each component's top terms");
  add_result(topics, to);
  add_count(topics, "-n,--top", to.top, 1, fmt::format("Terms to list (default {})", to.top));
  topics.footer("Example:\n  cunmf topics news --top 5");
  topics.callback([&] { run_topics(to); });

  CLI::App& table = *root.add_subcommand("export", "Write a result as labelled CSV");
  add_result(table, to);
  add_choice(table, "TABLE", to.table,
             Choices<Table>{{"proportions", Table::proportions},
                            {"components", Table::components},
                            {"weights", Table::weights},
                            {"W", Table::W},
                            {"H", Table::H}},
             "Default proportions: how each document divides among the topics");
  add_path(table, "-o,--output", to.output, "FILE", "Default: standard output");
  table.footer("Examples:\n  cunmf export news -o proportions.csv\n  cunmf export news H > H.csv");
  table.callback([&] { run_export(to); });

  root.add_subcommand("info", "Show the version, the CPU and the GPUs")
      ->footer("Example:\n  cunmf info")
      ->callback(run_info);
}

int run(int argc, char** argv, Processes& processes) {
  // Before parsing, so that a bad flag is reported once.
  const std::string_view command = argc > 1 ? argv[1] : "";
  if (command == "fit" || command == "transform" || command == "rank") processes.join();

  Arguments arguments;
  CLI::App app("Non-negative matrix factorization on GPU and CPU", "cunmf");
  app.set_version_flag("--version", "cunmf " CUNMF_VERSION);
  app.require_subcommand(0, 1);
  add_fit(app, arguments, processes);
  add_transform(app, arguments, processes);
  add_rank(app, arguments, processes);
  add_viewers(app, arguments);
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

std::string spell_as_flag(const Setting& setting) {
  const auto& [field, value] = setting;
  if (field == "allow_missing") return "--missing ignore";
  if (field == "absent") return value == "Absent::zero" ? "--absent-as-zero" : "--shared-only";
  std::string flag = fmt::format("--{}", field);
  std::replace(flag.begin(), flag.end(), '_', '-');
  const Choices<const char*> words = {
      {"true", "yes"}, {"false", "no"}, {"'.'", "point"}, {"','", "comma"}};
  for (const auto& [in_cpp, word] : words) {
    if (value == in_cpp) return fmt::format("{} {}", flag, word);
  }
  return value.empty() ? flag : fmt::format("{} {}", flag, value);
}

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
