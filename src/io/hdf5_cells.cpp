// Where AnnData and Cell Ranger keep a matrix and its names in an HDF5 file.
#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "io/formats.hpp"
#include "io/hdf5_matrix.hpp"
#include "io/text.hpp"

namespace cunmf::io {
namespace {

using hdf5::Array;
using hdf5::Node;
using hdf5::Numbers;

// Strings that may be missing are a group of values and a mask.
Array names_in(const Node& node) {
  return {node.is_group() ? node["values"] : node, 1};
}

Labels read_names(const Node& node, Index count, const char* axis) {
  const Array array = names_in(node);
  array.require_rows(count, axis);
  if (array.holds_text()) return array.labels();
  Labels names;
  for (Numbers numbers(array); std::ssize(names) < count;) {
    names.push_back(fmt::format("{}", numbers.next()));
  }
  return names;
}

Labels read_categorical(const Node& codes, const Node& categories, Index count, const char* axis) {
  const Array array(codes, 1);
  array.require_rows(count, axis);
  const Labels known = read_names(categories, names_in(categories).rows(), "categories");
  Labels names;
  for (Numbers numbers(array); std::ssize(names) < count;) {
    names.push_back(known[numbers.next_up_to(std::ssize(known) - 1)]);
  }
  return names;
}

// The index of obs or var. Before anndata 0.7 a frame was one array of records. In 0.7 categories
// lay apart from their codes.
Labels read_index(const Node& frame, Index count, const char* axis) {
  if (!frame.is_group()) return read_names(frame, count, axis);
  const std::string name = frame.text("_index").value_or("_index");
  const Node index = frame[name];
  if (index.has("codes")) return read_categorical(index["codes"], index["categories"], count, axis);
  if (frame.has("__categories") && frame["__categories"].has(name)) {
    return read_categorical(index, frame["__categories"][name], count, axis);
  }
  return read_names(index, count, axis);
}

template <class T>
Dataset<T> read_element(const Node& node, const ReadOptions& options, std::string_view advice) {
  if (!node.is_group()) return hdf5::read_dense<T>(Array(node, 2), options, advice);
  const auto old_format = node.text("h5sparse_format");
  const std::string format =
      old_format ? *old_format + "_matrix" : node.text("encoding-type").value_or("");
  const auto shape = node.pair(old_format ? "h5sparse_shape" : "shape");
  if (!shape || (format != "csr_matrix" && format != "csc_matrix")) {
    node.fail("expected an array, or a csr_matrix or csc_matrix with a shape");
  }
  return hdf5::read_compressed<T>({node, (*shape)[0], (*shape)[1], format == "csr_matrix"}, options,
                                  advice);
}

std::string offer(const Labels& layers, const ReadOptions& options) {
  return fmt::format("{} chooses among {}", options.spell({"layer"}), listed(layers));
}

template <class T>
Dataset<T> read_anndata(const Node& root, const ReadOptions& options) {
  // A matrix goes by its path, and by a short name unless another has that too.
  std::map<std::string, std::string> short_names;
  if (root.has("X")) short_names.emplace("X", "X");
  if (root.has("raw.X") || (root.has("raw") && root["raw"].has("X")))
    short_names.emplace("raw/X", "raw");
  if (root.has("layers")) {
    for (const std::string& name : root["layers"].members()) short_names["layers/" + name] = name;
  }
  if (short_names.empty()) root.fail("the AnnData has no matrix: no X, no layers and no raw");
  const std::string wanted = options.layer.empty() ? "X" : options.layer;
  Labels all;
  Labels found;
  for (const auto& [path, name] : short_names) {
    all.push_back(name);
    if (short_names.contains(wanted) ? path == wanted : name == wanted) found.push_back(path);
  }
  if (found.empty()) {
    root.fail(fmt::format("there is no matrix {}; {}", excerpt(wanted), offer(all, options)));
  }
  if (found.size() > 1) {
    root.fail(fmt::format("{} is ambiguous; {}", excerpt(wanted), offer(found, options)));
  }

  const bool raw = found[0] == "raw/X";
  const auto part = [&](const std::string& name) {
    return !raw ? root[name] : root.has("raw.X") ? root["raw." + name] : root["raw"][name];
  };
  const Node matrix =
      found[0].starts_with("layers/") ? root["layers"][short_names[found[0]]] : part("X");
  Dataset<T> cells = read_element<T>(matrix, options, all.size() > 1 ? offer(all, options) : "");
  cells.row_labels = read_index(root["obs"], cells.all_rows(), "rows");
  cells.column_labels = read_index(part("var"), cells.all_cols(), "columns");
  return cells;
}

// Features × cells by columns, which is cells × features by rows.
template <class T>
Dataset<T> read_cell_ranger(const Node& group, const ReadOptions& options) {
  const Array shape(group["shape"], 1);
  shape.require_rows(2, "sizes");
  Numbers sizes(shape);
  const double features = sizes.next();
  Dataset<T> cells = hdf5::read_compressed<T>({group, sizes.next(), features, true}, options, "");
  cells.row_labels = read_names(group["barcodes"], cells.all_rows(), "cells");

  const auto names = [&](const Node& node) {
    return read_names(node, cells.all_cols(), "features");
  };
  const bool v3 = group.has("features");
  const Node table = v3 ? group["features"] : group;
  const Features described{names(table[v3 ? "id" : "genes"]),
                           names(table[v3 ? "name" : "gene_names"]),
                           v3 ? names(table["feature_type"]) : Labels()};
  cells.column_labels = described.names(cells.notes);
  return cells;
}

}  // namespace

template <class T>
Dataset<T> read_hdf5(const std::filesystem::path& path, const ReadOptions& options) {
  const hdf5::Library library;
  const Node root = Node::root(library, path);
  if (root.has("mod")) root.fail("this is MuData; save one modality with mdata[NAME].write_h5ad");
  if (root.has("obs")) return read_anndata<T>(root, options);
  if (root.has("row_attrs")) {
    root.fail("this is Loom; convert it with anndata.io.read_loom and write_h5ad");
  }

  // Cell Ranger 3 and later write one group, "matrix". Version 2 wrote one for each genome.
  Labels groups = root.members();
  std::erase_if(groups, [&](const std::string& name) { return !root[name].has("barcodes"); });
  if (groups.empty()) {
    root.fail(
        "this HDF5 file is neither AnnData nor Cell Ranger's matrix; load the array with h5py, and "
        "save it with numpy.save");
  }
  const std::string wanted =
      options.layer.empty() && groups.size() == 1 ? groups[0] : options.layer;
  if (std::find(groups.begin(), groups.end(), wanted) == groups.end()) {
    root.fail(fmt::format("{}; {}",
                          wanted.empty() ? "there are several genomes"
                                         : fmt::format("there is no matrix {}", excerpt(wanted)),
                          offer(groups, options)));
  }
  return read_cell_ranger<T>(root[wanted], options);
}

template Dataset<float> read_hdf5(const std::filesystem::path&, const ReadOptions&);
template Dataset<double> read_hdf5(const std::filesystem::path&, const ReadOptions&);

}  // namespace cunmf::io
