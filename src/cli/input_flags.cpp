// The flags that say how to read the input.
#include <algorithm>
#include <cctype>

#include "cli/flags.hpp"
#include "io/records.hpp"

namespace cunmf::cli {

namespace {

// A row of CSV, so that a name may hold a comma. The flag may be repeated.
void add_names(CLI::App& app, const std::string& flag, Labels& names, const std::string& help) {
  const auto add = [&names, flag](const std::string& text) {
    io::Record row;
    if (!io::Records{text, ',', 1}.next(row) || row.filled() == 0) {
      throw CLI::ValidationError(flag, "expected names with commas between them");
    }
    names.insert(names.end(), row.cells.begin(), row.cells.begin() + row.filled());
  };
  app.add_option_function<std::string>(flag, add, help)->type_name("NAMES")->trigger_on_parse();
}

// From "cp1252" or {"line 7"} to what a shell takes as that word.
std::string shell_word(std::string_view value) {
  if (value.starts_with('{')) value = value.substr(1, value.size() - 2);
  const bool plain = std::all_of(value.begin(), value.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("\"_.-").find(c) != std::string_view::npos;
  });
  return std::string(plain && value.starts_with('"') ? value.substr(1, value.size() - 2) : value);
}

}  // namespace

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
  app.add_flag("--long", to.reading.long_form, "The table is a list of (row, column, value)");
  add_names(app, "--drop", to.reading.drop,
            "Rows and columns to leave out, such as Length,'line 7'");
  add_names(app, "--keep", to.reading.keep, "Rows and columns that are data, however they look");
  add_path(app, "--encoding", to.reading.encoding, "NAME",
           "Of the table and label files, such as cp1252 or utf-16");
}

std::string spell_as_flag(const Setting& setting) {
  const auto& [field, value] = setting;
  if (field == "allow_missing") return "--missing ignore";
  if (field == "long_form") return "--long";
  if (field == "absent") return value == "Absent::zero" ? "--absent-as-zero" : "--shared-only";
  std::string flag = fmt::format("--{}", field);
  std::replace(flag.begin(), flag.end(), '_', '-');
  const Choices<const char*> words = {
      {"true", "yes"}, {"false", "no"}, {"'.'", "point"}, {"','", "comma"}};
  for (const auto& [in_cpp, word] : words) {
    if (value == in_cpp) return fmt::format("{} {}", flag, word);
  }
  return value.empty() ? flag : fmt::format("{} {}", flag, shell_word(value));
}

}  // namespace cunmf::cli
