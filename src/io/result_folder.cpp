#include "io/result_folder.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <type_traits>

#include <fmt/core.h>
#include <sys/stat.h>
#include <nlohmann/json.hpp>

#include "core/option_table.hpp"
#include "io/formats.hpp"
#include "io/names.hpp"
#include "io/npy.hpp"
#include "io/output.hpp"
#include "io/report_fields.hpp"
#include "model/precision.hpp"

namespace cunmf {
namespace io {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

struct Put {
  Json& json;

  void operator()(const char* key, const Prior& prior) const {
    prior_fields(prior, Put{json[key]});
  }

  template <class Value>
  void operator()(const char* key, const Value& value) const {
    if constexpr (std::is_enum_v<Value>) {
      json[key] = name_of(value);
    } else {
      json[key] = value;
    }
  }
};

struct Get {
  const Json& json;

  // JSON has no infinity or NaN, so they were written as null.
  static double number(const Json& value) {
    return value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>();
  }

  void operator()(const char* key, double& value) const { value = number(json.at(key)); }

  void operator()(const char* key, Prior& prior) const { prior_fields(prior, Get{json.at(key)}); }

  void operator()(const char* key, std::vector<double>& values) const {
    for (const Json& value : json.at(key)) values.push_back(number(value));
  }

  template <class Value>
  void operator()(const char* key, Value& value) const {
    if constexpr (std::is_enum_v<Value>) {
      const auto named = from_name<Value>(json.at(key).get<std::string>());
      if (!named) throw Json::other_error::create(0, fmt::format("unknown {}", key), nullptr);
      value = *named;
    } else {
      json.at(key).get_to(value);
    }
  }
};

std::string dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string read_text(const fs::path& path) {
  Source source = Source::open(path);
  source.begin_text();
  return std::string(source.peek(std::numeric_limits<std::size_t>::max()));
}

Json read_json(const fs::path& path) {
  return Json::parse(read_text(path), nullptr, /*allow_exceptions=*/false);
}

// Changes whenever a writer moves one of a result's files.
auto state_of(const fs::path& folder) {
  std::vector<std::tuple<fs::path, ino_t, time_t, long>> state;
  for (const char* name : result_files) {
    for (const fs::path& path : {current_file(folder, name), folder / name}) {
      struct stat file{};
      ::stat(path.c_str(), &file);
      state.emplace_back(path, file.st_ino, file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    }
  }
  return state;
}

// Looks again until no writer has come between.
void undisturbed(const fs::path& folder, const std::function<void()>& look) {
  while (true) {
    const auto before = state_of(folder);
    try {
      look();
      if (state_of(folder) == before) return;
    } catch (const Error&) {
      if (state_of(folder) == before) throw;
    }
  }
}

Json read_manifest(const fs::path& folder) {
  const fs::path path = current_file(folder, "fit.json");
  const auto refuse = [&](std::string_view why) {
    throw InvalidInput(fmt::format("{} {}", folder.string(), why));
  };
  if (std::error_code error; !fs::exists(path, error)) {
    refuse("is not a cunmf result: it has no fit.json");
  }
  Json manifest = read_json(path);
  if (!manifest.is_object() || manifest["program"] != "cunmf" || !manifest["format"].is_number()) {
    refuse("is not a cunmf result: its fit.json is damaged, or another program's");
  }
  if (manifest["format"] > result_format) {
    refuse(fmt::format("has result format {}, and this release knows up to {}; upgrade cunmf",
                       manifest["format"].dump(), result_format));
  }
  return manifest;
}

bool lists(const Json& manifest, const char* file) {
  const Json files = manifest.value("files", Json::array());
  return std::find(files.begin(), files.end(), file) != files.end();
}

void refuse_other_files(const fs::path& folder) {
  const auto refuse = [&](std::string_view why) {
    throw WriteError(fmt::format("will not write over {}; choose another folder", why));
  };
  std::error_code error;
  Json manifest = Json::object();
  try {
    if (fs::exists(folder / "fit.json", error)) manifest = read_manifest(folder);
  } catch (const InvalidInput& unreadable) {
    refuse(fmt::format("fit.json, since {}", unreadable.what()));
  }
  for (const char* name : result_files) {
    const fs::path file = folder / name;
    if (lists(manifest, name) ? fs::is_directory(file, error) : fs::exists(file, error)) {
      refuse(fmt::format("{}, which is not part of a cunmf result", file.string()));
    }
  }
}

// All that a result can have, since another writer may yet add some.
std::vector<std::string> replaceable_files(const fs::path& folder) {
  undisturbed(folder, [&] {
    finish_replacing(folder);
    refuse_other_files(folder);
  });
  return {result_files.begin(), result_files.end()};
}

template <class T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

template <class T>
DenseMatrix<T> load_matrix(const fs::path& path) {
  Source source = Source::open(path);
  return std::get<DenseMatrix<T>>(read_npy<T>(source, {}).matrix);
}

std::string manifest_json(const fs::path& folder, const Description& model, const Report& report,
                          std::array<Index, 3> size, const char* precision,
                          const std::vector<FileContent>& files) {
  Json json;
  const Put put{json};
  put("format", result_format);
  put("program", "cunmf");
  put("command", model.command);
  put("input", model.input);
  // From the folder, so that they hold wherever it is opened from, and when all are moved together.
  for (const std::string& source : model.sources) {
    std::error_code error;
    json["sources"].push_back(
        fs::proximate(fs::absolute(source, error), fs::absolute(folder, error), error).string());
  }
  put("rows", size[0]);
  put("columns", size[1]);
  put("k", size[2]);
  for (const FileContent& file : files) json["files"].push_back(file.name);
  Json& options = json["options"];
  for_each_option([&](const OptionField& field, auto member) {
    Put{options}(field.name, model.options.*member);
  });
  Put{options}("documents", model.documents);
  options["precision"] = precision;
  options["tfidf"] = !model.idf.empty();
  if (report.svd_relative_error) put("svd_relative_error", *report.svd_relative_error);
  if (!model.gene_weights.empty()) put("gene_weights", model.gene_weights);
  if (!model.stability.empty()) {
    put("stability", model.stability);
    put("outlier_threshold", model.outlier_threshold);
  }
  if (has_prior(report)) learnt_fields(report, put);
  report_fields(report, put);
  return dump(json);
}

void read_description(const fs::path& folder, const Json& manifest, Description& model,
                      Report& report) {
  const Get get{manifest};
  get("command", model.command);
  get("input", model.input);
  for (const Json& source : manifest.value("sources", Json::array())) {
    std::error_code error;
    model.sources.push_back(
        (fs::canonical(folder, error) / source.get<std::string>()).lexically_normal());
  }
  const Get option{manifest.at("options")};
  for_each_option([&](const OptionField& field, auto member) {
    // A folder may be older than an option. Only the objective bears on how a model is applied.
    if (field.role != Role::objective && !option.json.contains(field.name)) return;
    option(field.name, model.options.*member);
  });
  option("documents", model.documents);
  report_fields(report, get);
  if (manifest.contains("prior_w")) learnt_fields(report, get);
  if (manifest.contains("svd_relative_error")) {
    get("svd_relative_error", report.svd_relative_error.emplace());
  }
  if (manifest.contains("gene_weights")) get("gene_weights", model.gene_weights);
  if (manifest.contains("stability")) {
    get("stability", model.stability);
    get("outlier_threshold", model.outlier_threshold);
  }
  if (lists(manifest, "idf.npy"))
    model.idf = load_matrix<double>(current_file(folder, "idf.npy")).values;
  if (lists(manifest, "document_lengths.npy")) {
    model.document_lengths =
        load_matrix<double>(current_file(folder, "document_lengths.npy")).values;
  }
  if (lists(manifest, "labels.json")) {
    const Json labels = read_json(current_file(folder, "labels.json"));
    Get{labels}("rows", model.row_labels);
    Get{labels}("columns", model.column_labels);
    if (labels.contains("components")) Get{labels}("components", model.component_labels);
  }
}

template <class T>
bool sizes_agree(const Model<T>& model) {
  const auto fits = [](const auto& list, Index size) {
    return list.empty() || std::ssize(list) == size;
  };
  const auto covers = [&](const Prior& prior) {
    return fits(prior.mean, model.H.rows) && prior.strength.size() == prior.mean.size() &&
           prior.blur.size() == prior.mean.size();
  };
  const auto& [W, H] = std::tie(model.W, model.H);
  const Index terms = model.documents == Documents::rows ? H.cols : W.rows;
  return covers(model.prior_w) && covers(model.prior_h) && !W.values.empty() && !H.values.empty() &&
         std::ssize(W.values) == W.rows * W.cols && std::ssize(H.values) == H.rows * H.cols &&
         W.cols == H.rows && fits(model.row_labels, W.rows) && fits(model.column_labels, H.cols) &&
         fits(model.component_labels, H.rows) && fits(model.stability, H.rows) &&
         fits(model.idf, terms) && fits(model.gene_weights, terms);
}

template <class T>
Model<T> load_as(const fs::path& folder, const Json& manifest) {
  Model<T> model;
  read_description(folder, manifest, model, model);
  model.W = load_matrix<T>(current_file(folder, "W.npy"));
  model.H = load_matrix<T>(current_file(folder, "H.npy"));
  if (manifest.at("rows") != model.W.rows || manifest.at("columns") != model.H.cols ||
      manifest.at("k") != model.W.cols || !sizes_agree(model)) {
    throw InvalidInput(folder.string() + " is damaged: the sizes of its files do not agree");
  }
  return model;
}

// Empty if there are no labels.
std::string labels_json(const Description& model) {
  if (model.row_labels.empty() && model.column_labels.empty() && model.component_labels.empty()) {
    return "";
  }
  Json labels = {{"rows", model.row_labels}, {"columns", model.column_labels}};
  if (!model.component_labels.empty()) labels["components"] = model.component_labels;
  return dump(labels);
}

Json nested(const DenseMatrix<double>& matrix) {
  Json rows = Json::array();
  for (Index row = 0; row < matrix.rows; ++row) {
    const double* first = &matrix(row, 0);
    rows.push_back(std::vector<double>(first, first + matrix.cols));
  }
  return rows;
}

bool is_result_file(const fs::path& path) {
  std::error_code error;
  const fs::path file = fs::weakly_canonical(fs::absolute(path, error), error);
  return std::count(result_files.begin(), result_files.end(), file.filename()) > 0 &&
         fs::exists(current_file(file.parent_path(), "fit.json"), error);
}

}  // namespace

OpenedResult open_result(const fs::path& folder) {
  OpenedResult result;
  undisturbed(folder, [&] {
    const Json manifest = read_manifest(folder);
    result.manifest = read_text(current_file(folder, "fit.json"));
    try {
      if (manifest.at("options").at("precision") == "f32") {
        result.model = load_as<float>(folder, manifest);
      } else {
        result.model = load_as<double>(folder, manifest);
      }
    } catch (const Json::exception& error) {
      throw InvalidInput(fmt::format("{} has a damaged fit.json or labels.json: {}",
                                     folder.string(), error.what()));
    }
  });
  return result;
}

void check_destination(const fs::path& folder) {
  check_writable(folder);
  replaceable_files(folder);
  check_replaceable(folder / "fit.json");
}

void check_output_file(const fs::path& file, const std::vector<std::string>& inputs,
                       std::string_view purpose) {
  const auto refuse = [&](std::string_view what) {
    throw InvalidOption(
        fmt::format("{} is {}; choose another file for {}", file.string(), what, purpose));
  };
  if (is_result_file(file)) refuse("part of a result");
  for (const std::string& input : inputs) {
    if (are_same(file, input)) refuse(fmt::format("the input {}", input));
  }
  check_writable_file(file);
}

template <class T>
void check_sizes(const Model<T>& model) {
  const auto& [W, H] = std::tie(model.W, model.H);
  if (!sizes_agree(model)) {
    throw InvalidInput(fmt::format(
        "cannot save a model whose sizes do not agree: W is {} x {} and H is {} x {}, with {} row "
        "labels, {} column labels, {} tf-idf weights and a prior for {} components",
        W.rows, W.cols, H.rows, H.cols, model.row_labels.size(), model.column_labels.size(),
        model.idf.size(), model.prior_w.mean.size()));
  }
}

template void check_sizes(const Model<float>&);
template void check_sizes(const Model<double>&);

std::string trace_json(double initial_loss, const std::vector<TraceStep>& steps) {
  Json json = {{"initial_loss", initial_loss}, {"steps", Json::array()}};
  for (const TraceStep& step : steps) {
    json["steps"].push_back({{"iteration", step.iteration},
                             {"factor", std::string(1, step.factor)},
                             {"numerator", nested(step.numerator)},
                             {"denominator", nested(step.denominator)},
                             {"value", nested(step.value)},
                             {"loss", step.loss}});
  }
  return dump(json);
}

}  // namespace io

template <class T>
void save(const Model<T>& model, const std::filesystem::path& folder, const Cancelled& cancelled) {
  using namespace io;
  const auto& [W, H] = std::tie(model.W, model.H);
  check_sizes(model);
  const std::string w_header = npy_header(W.rows, W.cols, sizeof(T));
  const std::string h_header = npy_header(H.rows, H.cols, sizeof(T));
  const std::string idf_header = npy_header(1, std::ssize(model.idf), sizeof(double));
  const std::string labels = labels_json(model);
  std::vector<FileContent> files = {{"W.npy", {w_header, bytes_of(W.values)}},
                                    {"H.npy", {h_header, bytes_of(H.values)}}};
  if (!model.idf.empty()) files.push_back({"idf.npy", {idf_header, bytes_of(model.idf)}});
  // They are a convenience, so a model whose documents the caller has changed is saved without.
  const Index documents = model.documents == Documents::rows ? W.rows : H.cols;
  const std::string lengths_header = npy_header(1, documents, sizeof(double));
  if (!model.idf.empty() && std::ssize(model.document_lengths) == documents) {
    files.push_back({"document_lengths.npy", {lengths_header, bytes_of(model.document_lengths)}});
  }
  if (!labels.empty()) files.push_back({"labels.json", {labels}});
  files.push_back({"fit.json"});
  const std::string manifest = manifest_json(folder, model, model, {W.rows, H.cols, H.rows},
                                             std::is_same_v<T, float> ? "f32" : "f64", files);
  files.back().pieces = {manifest};
  replace_files(folder, files, [&] { return replaceable_files(folder); }, cancelled);
}

std::variant<Model<float>, Model<double>> load(const std::filesystem::path& folder) {
  return io::open_result(folder).model;
}

template <class T>
Model<T> load(const std::filesystem::path& folder) {
  return in_precision<T>(load(folder));
}

template void save(const Model<float>&, const std::filesystem::path&, const Cancelled&);
template void save(const Model<double>&, const std::filesystem::path&, const Cancelled&);
template Model<float> load(const std::filesystem::path&);
template Model<double> load(const std::filesystem::path&);

}  // namespace cunmf
