#include "cli/flags.hpp"

namespace cunmf::cli {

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
}

}  // namespace cunmf::cli
