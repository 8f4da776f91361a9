// Gene programs from single-cell counts, by the method of Kotliar et al. (2019):
// prepare_counts(), then survey_programs(), then gene_programs() for any k and threshold.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include <cunmf/export.hpp>
#include <cunmf/model.hpp>

namespace cunmf {

inline constexpr Index default_program_genes = 2000;
inline constexpr Index default_program_restarts = 100;

/// Raw counts, and what is known of their genes. It refers to the counts, which must outlive it.
struct CellCounts {
  std::variant<MatrixView<float>, MatrixView<double>> counts;  ///< cells × genes
  std::shared_ptr<const void> sorted_copy;  ///< holds them, if the caller's were not sorted
  Documents cells = Documents::rows;        ///< where the caller's matrix has the cells
  Labels cell_labels;
  Labels gene_labels;
  std::vector<double> totals;     ///< of each cell
  std::vector<double> mean;       ///< of each gene's counts per million
  std::vector<double> deviation;  ///< the same's standard deviation
  std::vector<Index> genes;       ///< the overdispersed ones, rising
  std::vector<double> weights;    ///< as Description::gene_weights
  SparseMatrix<float> scaled;     ///< their counts, each at unit variance
  std::vector<std::string> notes;
  bool cancelled = false;
};

/// The counts are on the host, with cells as rows. Only the options' threads and progress are used.
template <class T>
CUNMF_API CellCounts prepare_counts(const MatrixView<T>& counts,
                                    Index genes = default_program_genes,
                                    const Options& options = {});
template <class T>
CUNMF_API CellCounts prepare_counts(const Dataset<T>& counts, Index genes = default_program_genes,
                                    const Options& options = {});

/// Of the consensus of all of one rank's restarts, with no outliers left out.
struct ProgramScore {
  Index k = 0;
  double silhouette = 0;
  double least_stability = 0;  ///< of any of its programs; see Consensus::stability
  double error = 0;            ///< the sum of squares that it leaves of CellCounts::scaled
};

struct ProgramSurvey {
  std::vector<ProgramScore> scores;  ///< by rising k
  std::vector<ComponentPool> pools;  ///< one for each score
  Index best = 0;
  std::string rule;      ///< how `best` was chosen, in a sentence
  bool at_edge = false;  ///< a better k may lie outside the ranks that were tried
  bool cancelled = false;
};

/// The options that suit restarts for gene programs: default_program_restarts random ones.
CUNMF_API Options program_options();

/// Runs Options::restarts fits at each rank. The loss must be Frobenius, with no penalty.
CUNMF_API ProgramSurvey survey_programs(const CellCounts& cells, std::vector<Index> ranks,
                                        const Options& options = program_options());

/// A model of counts per million, with the most used program first. Its transform takes raw counts.
struct GenePrograms : Model<float> {
  std::vector<Index> genes;         ///< the overdispersed ones
  DenseMatrix<double> spectra;      ///< k × those: the consensus, each row summing to one
  DenseMatrix<double> gene_scores;  ///< k × all genes: z-scored expression regressed on usage
  std::vector<Index> clusters;      ///< for each row of the pool, its program, or -1
  double silhouette = 0;

  /// Cells × k. A row sums to about one.
  [[nodiscard]] DenseView<const float> usages() const {
    return documents == Documents::rows ? W.view() : H.view().transposed();
  }
  /// k × all genes, in counts per million.
  [[nodiscard]] DenseView<const float> spectra_tpm() const {
    return documents == Documents::rows ? H.view() : W.view().transposed();
  }
};

/// Runs no restarts. If it is cancelled, the factors are empty.
CUNMF_API GenePrograms gene_programs(const CellCounts& cells, const PoolView& pool,
                                     double outlier_threshold = default_outlier_threshold,
                                     const Options& options = program_options());

/// The genes with the highest scores for one program, highest first.
CUNMF_API std::vector<Index> top_genes(DenseView<const double> gene_scores, Index program,
                                       Index count);

// The rest is in cunmf::io. It writes cNMF's files, with the folder's name as the run's.

struct PlannedTables {
  std::vector<Index> ranks;
  double outlier_threshold = default_outlier_threshold;
  bool has_scores = false;
};

/// Throws WriteError if those would lie beside tables of other cells or genes, to judge by the gene
/// weights of the model that is in the folder.
CUNMF_API void check_tables(const std::filesystem::path& folder,
                            const std::vector<double>& gene_weights, const PlannedTables& planned);

CUNMF_API void save_tables(const GenePrograms& programs, const std::filesystem::path& folder);
CUNMF_API void save_tables(const std::vector<ProgramScore>& scores,
                           const std::filesystem::path& folder);

}  // namespace cunmf
