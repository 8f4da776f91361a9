// The flags of the commands that take a result.
#include "cli/flags.hpp"

namespace cunmf::cli {
namespace {

void add_listing(CLI::App& app, Arguments& to, Index documents) {
  add_result(app, to);
  add_count(app, "-n,--top", to.listing.terms, 1,
            fmt::format("Terms to list (default {})", to.listing.terms));
  add_choice(
      app, "--by", to.listing.ranking,
      Choices<Ranking>{{"distinctiveness", Ranking::distinctiveness}, {"weight", Ranking::weight}},
      "Default distinctiveness: the terms that set a topic apart from the others");
  add_count(app, "--examples", to.listing.documents, 0,
            fmt::format("Documents to list for each topic (default {})", documents));
  app.preparse_callback([&to, documents](std::size_t) { to.listing.documents = documents; });
  add_input(app, to);
  app.get_option("INPUT")->required(false)->description(
      "Documents in which to measure each topic's coherence, in any format that fit reads");
}

NewName parse_name(const std::string& item) {
  Index number = 0;
  const auto [end, error] = std::from_chars(item.data(), item.data() + item.size(), number);
  if (error != std::errc() || *end != '=' || number < 0) {
    throw CLI::ValidationError(fmt::format("{} is not a topic's number, =, and a name", item));
  }
  return {number - 1, end + 1};
}

void add_topics(CLI::App& root, Arguments& to) {
  CLI::App& app = *root.add_subcommand("topics", "List each component's top terms");
  add_listing(app, to, 0);
  app.footer(R"(Examples:
  cunmf topics news --top 5 --examples 3
  cunmf topics news counts.mtx.gz    # with coherence)");
  app.callback([&] { run_topics(to); });
}

void add_name(CLI::App& root, Arguments& to) {
  CLI::App& app = *root.add_subcommand("name", "Give topics names, which the result then keeps");
  add_result(app, to);
  const auto parse = [&](const std::vector<std::string>& items) {
    for (const std::string& item : items) to.names.push_back(parse_name(item));
  };
  app.add_option_function<std::vector<std::string>>(
         "NAMES", parse, "A topic's number, =, and its name; with no name, to remove it")
      ->type_name("N=NAME")
      ->required();
  app.footer("Example:\n  cunmf name news 1=Religion '2=Ice hockey' 7=");
  app.callback([&] { run_name(to); });
}

void add_report(CLI::App& root, Arguments& to) {
  CLI::App& app = *root.add_subcommand("report", "Write a result as one page for a browser");
  add_path(app, "-o,--output", to.output, "FILE", "Default: report.html in the result's folder");
  add_listing(app, to, TopicOptions().documents);
  app.footer(R"(Examples:
  cunmf report news
  cunmf report news counts.mtx.gz -o news.html    # with coherence)");
  app.callback([&] { run_report(to); });
}

void add_export(CLI::App& root, Arguments& to) {
  CLI::App& app = *root.add_subcommand("export", "Write a result as labelled CSV");
  add_result(app, to);
  add_choice(app, "TABLE", to.table,
             Choices<Table>{{"proportions", Table::proportions},
                            {"components", Table::components},
                            {"weights", Table::weights},
                            {"W", Table::W},
                            {"H", Table::H}},
             "Default proportions: how each document divides among the topics");
  add_path(app, "-o,--output", to.output, "FILE", "Default: standard output");
  app.footer("Examples:\n  cunmf export news -o proportions.csv\n  cunmf export news H > H.csv");
  app.callback([&] { run_export(to); });
}

}  // namespace

void add_viewers(CLI::App& root, Arguments& to) {
  add_topics(root, to);
  add_name(root, to);
  add_report(root, to);
  add_export(root, to);
}

}  // namespace cunmf::cli
