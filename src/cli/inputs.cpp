#include "cli/inputs.hpp"

#include <algorithm>
#include <array>
#include <fstream>
#include <functional>

#include <fmt/core.h>

#include "cli/processes.hpp"
#include "io/formats.hpp"
#include "io/output.hpp"
#include "io/result_folder.hpp"
#include "io/text.hpp"

namespace cunmf::cli {
namespace {

namespace fs = std::filesystem;

void add_matrix(const fs::path& path, std::vector<std::string>& files) {
  try {
    for (const fs::path& file : io::files_read_for(path)) files.push_back(file);
  } catch (const InvalidInput&) {  // which reading it will report
    files.push_back(path);
  }
}

void check_result_folder(const Arguments& arguments) {
  for (const char* name : io::result_files) {
    const fs::path file = fs::path(arguments.output) / name;
    if (io::are_same(arguments.input, file)) {
      throw InvalidOption("the result would replace its own input; choose another folder for -o");
    }
    if (io::are_same(arguments.trace, file) || io::are_same(arguments.trace, arguments.output)) {
      throw InvalidOption("the trace would replace the result; choose another file for --trace");
    }
  }
  if (io::are_same(arguments.result, arguments.output)) {
    throw InvalidOption("the result would replace the fit itself; choose another folder for -o");
  }
  io::check_destination(arguments.output);
}

class Digest {
 public:
  void add(std::string_view bytes) { value_ = 31 * value_ + std::hash<std::string_view>{}(bytes); }

  void add_file(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string block(std::size_t{1} << 20U, '\0');
    while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
      add(std::string_view(block).substr(0, file.gcount()));
    }
  }

  /// As many of its bits as a double holds.
  [[nodiscard]] double number() const { return static_cast<double>(value_ >> 11U); }

 private:
  std::uint64_t value_ = 0;
};

}  // namespace

std::vector<std::string> input_files(const Arguments& arguments) {
  std::vector<std::string> files;
  for (const std::string& matrix : {arguments.input, arguments.init_w, arguments.init_h}) {
    if (!matrix.empty()) add_matrix(matrix, files);
  }
  for (const fs::path& labels : {arguments.reading.row_labels, arguments.reading.column_labels}) {
    if (!labels.empty()) files.push_back(labels);
  }
  if (arguments.result.empty()) return files;
  for (const char* name : io::result_files) files.push_back(fs::path(arguments.result) / name);
  return files;
}

void check_job(const Arguments& arguments, Processes& processes) {
  Digest paths;
  for (const std::string& path : {arguments.input, arguments.result, arguments.output}) {
    paths.add(path);
  }
  const auto numbers = [](auto... values) { return std::array{static_cast<double>(values)...}; };
  processes.together([&] {
    // Processes that were meant for separate jobs must not be merged into one.
    processes.require_same(fmt::format("their command lines; {}", how_to_run_apart),
                           numbers(paths.number(), arguments.tfidf, arguments.documents,
                                   arguments.consensus, arguments.absent));
    if (!processes.is_first()) return;
    if (!arguments.trace.empty()) {
      io::check_output_file(arguments.trace, input_files(arguments), "--trace");
    }
    if (!arguments.output.empty()) check_result_folder(arguments);
  });
}

void require_same_input(const Arguments& arguments, const Labels& rows, const Labels& columns,
                        Processes& processes) {
  if (processes.share(false).processes == 1) return;
  const std::vector<std::string> files = input_files(arguments);
  processes.require_same("which files they read", std::array{static_cast<double>(files.size())});
  for (const std::string& file : files) {
    Digest bytes;
    bytes.add_file(file);
    processes.require_same(fmt::format("what they find in {}; give each the same file", file),
                           std::array{bytes.number()});
  }
  Digest labels;
  for (const Labels* axis : {&rows, &columns}) {
    for (const std::string& label : *axis) labels.add(label);
  }
  processes.require_same("which rows and columns they read", std::array{labels.number()});
}

}  // namespace cunmf::cli
