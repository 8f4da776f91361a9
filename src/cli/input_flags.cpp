// The flags that say how to read the input.
#include <algorithm>

#include "cli/flags.hpp"

namespace cunmf::cli {

void add_input(CLI::App& app, Arguments& to) {
  add_path(app, "INPUT", to.input, "",
           "Matrix Market, 10x folder or .h5, .h5ad, docword, .npy, .npz, CSV or TSV")
      ->required();
  app.option_defaults()->group("Input");
  add_path(app, "--row-labels", to.reading.row_labels, "FILE", "Names of the rows, one a line");
  add_path(app, "--column-labels", to.reading.column_labels, "FILE",
           "Names of the columns, one a line");
  add_path(app, "--layer", to.reading.layer, "NAME",
           "A layer of an .h5ad file, or raw, in place of X");
  add_field(app, to.options, "missing");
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
