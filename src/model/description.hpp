#pragma once

#include <cunmf/model.hpp>

#include "core/option_table.hpp"

namespace cunmf {

// Description::document_lengths, for all of the processes' documents.
template <class T>
std::vector<double> lengths_to_keep(const Dataset<T>& data, const Options& options);

// What a model takes from its data and options. It may outlive whatever the options point to.
template <class T>
Description describe(const Dataset<T>& data, const Options& options) {
  Description model{.documents = data.documents,
                    .row_labels = data.row_labels,
                    .column_labels = data.column_labels,
                    .idf = data.idf,
                    .document_lengths = lengths_to_keep(data, options)};
  for_each_option(
      [&](const OptionField&, auto member) { model.options.*member = options.*member; });
  return model;
}

}  // namespace cunmf
