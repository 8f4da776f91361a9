// The files that a command reads: no output may replace one, and all processes must see the same.
#pragma once

#include <string>
#include <vector>

#include <cunmf/dataset.hpp>

#include "cli/commands.hpp"

namespace cunmf::cli {

/// The matrix, its labels, the starting factors and the model, as far as the arguments name them,
/// with the files that are read beside or inside those.
std::vector<std::string> input_files(const Arguments& arguments);

/// Before any work: that the processes have one job, and that its outputs can be written safely.
void check_job(const Arguments& arguments, Processes& processes);

/// Each process keeps only its slice of the values, so the files' bytes are compared.
/// Belongs inside Processes::together.
void require_same_input(const Arguments& arguments, const Labels& rows, const Labels& columns,
                        Processes& processes);

}  // namespace cunmf::cli
