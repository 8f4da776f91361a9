// What a model's documents, terms and topics are called in text that we write.
#pragma once

#include <string>

#include <fmt/core.h>

#include <cunmf/model.hpp>

namespace cunmf::io {

struct Axis {
  const char* name;
  const Labels* labels;

  [[nodiscard]] std::string label(Index position) const {
    return labels->empty() ? fmt::format("{} {}", name, position + 1) : (*labels)[position];
  }
};

inline Axis rows_of(const Description& model) {
  return {"row", &model.row_labels};
}

inline Axis columns_of(const Description& model) {
  return {"column", &model.column_labels};
}

inline Axis documents_of(const Description& model) {
  return model.documents == Documents::rows ? rows_of(model) : columns_of(model);
}

inline Axis terms_of(const Description& model) {
  return model.documents == Documents::rows ? columns_of(model) : rows_of(model);
}

/// Empty unless it was given one.
inline std::string topic_name(const Description& model, Index topic) {
  return model.component_labels.empty() ? "" : model.component_labels[topic];
}

}  // namespace cunmf::io
