// Gene programs under cNMF's file names and layouts.
#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/compile.h>
#include <fmt/format.h>

#include <cunmf/io.hpp>
#include <cunmf/programs.hpp>

#include "core/dense_views.hpp"
#include "io/npz_writer.hpp"
#include "io/output.hpp"
#include "io/records.hpp"

namespace cunmf {
namespace {

namespace fs = std::filesystem;

std::string prefix_of(const fs::path& folder) {
  return fs::canonical(folder).filename().string() + ".";
}

void make_folder(const fs::path& folder) {
  io::check_writable(folder);
  fs::create_directories(folder);
}

void write(const fs::path& folder, std::string_view ending, std::string_view content) {
  io::replace_file(folder / prefix_of(folder).append(ending), content);
}

// Bare wherever that is safe, since scripts cut these files at tabs.
std::string cell_of(const std::string& label) {
  std::string quoted = io::label_cell(label);
  const bool is_plain =
      quoted.size() == label.size() + 2 && label.find_first_of("\t\r\n") == std::string::npos;
  return is_plain ? label : quoted;
}

Labels numbered(Index count, Index first, std::string_view prefix = "") {
  Labels labels(count);
  for (Index i = 0; i < count; ++i) labels[i] = fmt::format("{}{}", prefix, first + i);
  return labels;
}

template <class T>
std::string table(const Labels& rows, const Labels& columns, DenseView<const T> values) {
  fmt::memory_buffer text;
  const auto out = fmt::appender(text);
  for (const std::string& label : columns) fmt::format_to(out, "\t{}", cell_of(label));
  for (Index row = 0; row < values.rows; ++row) {
    fmt::format_to(out, "\n{}", cell_of(rows[row]));
    for (Index col = 0; col < values.cols; ++col)
      fmt::format_to(out, FMT_COMPILE("\t{}"), values(row, col));
  }
  text.push_back('\n');
  return fmt::to_string(text);
}

// The threshold is as Python prints a float, with _ for the point.
std::string choice_text(Index k, double threshold) {
  std::string text = fmt::format("{}", threshold);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  std::ranges::replace(text, '.', '_');
  return fmt::format("k_{}.dt_{}", k, text);
}

// The reference that starCAT applies: spectra of a million each, on the weighted genes.
DenseMatrix<double> reference_spectra(const GenePrograms& programs) {
  const DenseView<const float> spectra = programs.spectra_tpm();
  const std::vector<double> sums = column_sums(spectra.transposed());
  DenseMatrix<double> made(spectra.rows, std::ssize(programs.genes));
  for (Index program = 0; program < made.rows; ++program) {
    for (Index j = 0; j < made.cols && sums[program] > 0; ++j) {
      const Index gene = programs.genes[j];
      made(program, j) = spectra(program, gene) / sums[program] * 1e6 * programs.gene_weights[gene];
    }
  }
  return made;
}

void check_shapes(const GenePrograms& programs, const Labels& cells, const Labels& genes) {
  const Index k = programs.usages().cols;
  const Index count = std::ssize(genes);
  const auto is_gene = [&](Index gene) { return gene >= 0 && gene < count; };
  const auto has_shape = [](const auto& matrix, Index rows, Index cols) {
    return matrix.rows == rows && matrix.cols == cols;
  };
  if (k > 0 && programs.usages().rows == std::ssize(cells) &&
      has_shape(programs.spectra_tpm(), k, count) && has_shape(programs.gene_scores, k, count) &&
      has_shape(programs.spectra, k, std::ssize(programs.genes)) &&
      std::ssize(programs.gene_weights) == count && std::ranges::all_of(programs.genes, is_gene)) {
    return;
  }
  throw InvalidInput("the programs' tables and labels do not agree in shape");
}

}  // namespace

void check_tables(const fs::path& folder, const std::vector<double>& gene_weights,
                  const PlannedTables& planned) {
  if (!fs::exists(folder / "fit.json")) return;
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1e-9 * a; };
  if (std::ranges::equal(load<float>(folder).gene_weights, gene_weights, is_near)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    const std::string name = path.filename();
    const auto has = [&](const std::string& part) { return name.find(part) != std::string::npos; };
    const auto is_planned = [&](Index k) {
      return has(fmt::format(".{}.", choice_text(k, planned.outlier_threshold)));
    };
    const bool stays = has(".dt_") ? std::ranges::none_of(planned.ranks, is_planned)
                                   : has(".k_selection_stats.") && !planned.has_scores;
    if (!stays || !name.starts_with(prefix_of(folder))) continue;
    throw WriteError(fmt::format(
        "{} is of other cells or genes, and would stay beside the new tables; choose another "
        "folder, or remove the old tables",
        path.string()));
  }
}

void save_tables(const GenePrograms& programs, const fs::path& folder) {
  const bool by_rows = programs.documents == Documents::rows;
  Labels cells = by_rows ? programs.row_labels : programs.column_labels;
  Labels genes = by_rows ? programs.column_labels : programs.row_labels;
  if (cells.empty()) cells = numbered(programs.usages().rows, 0);
  if (genes.empty()) genes = numbered(programs.spectra_tpm().cols, 0);
  check_shapes(programs, cells, genes);
  const Index k = programs.usages().cols;
  const Labels numbers = numbered(k, 1);
  Labels chosen;
  std::string list;
  for (const Index gene : programs.genes) {
    chosen.push_back(genes[gene]);
    list += fmt::format("{}{}", list.empty() ? "" : "\n", cell_of(genes[gene]));
  }
  make_folder(folder);
  write(folder, "overdispersed_genes.txt", list);

  const std::string choice = choice_text(k, programs.outlier_threshold);
  const auto put = [&](std::string_view kind, std::string_view ending, const std::string& text) {
    write(folder, fmt::format("{}.{}.{}", kind, choice, ending), text);
  };
  put("usages", "consensus.txt", table(cells, numbers, programs.usages()));
  put("spectra", "consensus.txt", table<double>(numbers, chosen, programs.spectra.view()));
  put("gene_spectra_tpm", "txt", table(numbers, genes, programs.spectra_tpm()));
  put("gene_spectra_score", "txt", table<double>(numbers, genes, programs.gene_scores.view()));
  put("starcat_spectra", "txt",
      table<double>(numbered(k, 1, "GEP"), chosen, reference_spectra(programs).view()));
}

void save_tables(const std::vector<ProgramScore>& scores, const fs::path& folder) {
  const Labels columns = {"k", "local_density_threshold", "silhouette", "prediction_error",
                          "least_stability"};
  constexpr double keeps_all = 2;
  DenseMatrix<double> values(std::ssize(scores), std::ssize(columns));
  for (Index row = 0; row < values.rows; ++row) {
    const ProgramScore& score = scores[row];
    const std::array line{static_cast<double>(score.k), keeps_all, score.silhouette, score.error,
                          score.least_stability};
    std::ranges::copy(line, &values(row, 0));
  }
  make_folder(folder);
  write(folder, "k_selection_stats.txt",
        table<double>(numbered(values.rows, 0), columns, values.view()));
  write(folder, "k_selection_stats.df.npz", io::frame_as_npz(values, columns));
}

}  // namespace cunmf
