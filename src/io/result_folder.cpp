#include "io/result_folder.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <type_traits>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "io/formats.hpp"
#include "io/names.hpp"
#include "io/npy.hpp"

namespace cunmf::io {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::array<const char*, 5> result_files = {"W.npy", "H.npy", "fit.json", "labels.json",
                                                     "idf.npy"};

// The two lists below serve both writing and reading.
template <class ReportType, class Field>
void report_fields(ReportType& report, Field field) {
  field("loss", report.loss);
  field("objective", report.objective);
  field("relative_error", report.relative_error);
  field("iterations", report.iterations);
  field("stop_reason", report.stop_reason);
  field("dead_components", report.dead_components);
  field("device", report.device);
  field("device_reason", report.device_reason);
  field("seconds", report.seconds);
  field("best_restart", report.best_restart);
  field("restart_losses", report.restart_losses);
  field("history", report.history);
}

template <class ContextType, class Field>
void option_fields(ContextType& context, Field field) {
  auto& options = context.options;
  field("solver", options.solver);
  field("beta", options.beta);
  field("init", options.init);
  field("order", options.order);
  field("max_iterations", options.max_iterations);
  field("tolerance", options.tolerance);
  field("seed", options.seed);
  field("restarts", options.restarts);
  field("alpha_w", options.alpha_w);
  field("alpha_h", options.alpha_h);
  field("l1_ratio", options.l1_ratio);
  field("epsilon", options.epsilon);
  field("strict", options.strict);
  field("missing", options.missing);
  field("fixed_components", options.fixed_components);
  field("svd_error", options.svd_error);
  field("device", options.device);
  field("threads", options.threads);
  field("allow_tf32", options.allow_tf32);
  field("documents", context.documents);
}

struct Put {
  Json& json;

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

Json read_json(const fs::path& path) {
  Source source = Source::open(path);
  source.begin_text();
  return Json::parse(source.peek(std::numeric_limits<std::size_t>::max()), nullptr,
                     /*allow_exceptions=*/false);
}

Json read_manifest(const fs::path& folder) {
  const auto refuse = [&](std::string_view why) {
    throw InvalidInput(fmt::format("{} {}", folder.string(), why));
  };
  if (std::error_code error; !fs::exists(folder / "fit.json", error)) {
    refuse("is not a cunmf result: it has no fit.json");
  }
  Json manifest = read_json(folder / "fit.json");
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

// The files of the earlier result, if any. Refuses a folder where another file has such a name.
std::vector<std::string> replaceable_files(const fs::path& folder) {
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
  std::vector<std::string> owned;
  for (const char* file : result_files) {
    if (lists(manifest, file)) {
      owned.emplace_back(file);
    } else if (fs::exists(folder / file, error)) {
      refuse(fmt::format("{}, which is not part of a cunmf result", (folder / file).string()));
    }
  }
  return owned;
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

std::string manifest_json(const Context& context, const Report& report, std::array<Index, 3> size,
                          const char* precision, const std::vector<FileContent>& files) {
  Json json;
  const Put put{json};
  put("format", result_format);
  put("program", "cunmf");
  put("command", context.command);
  put("input", context.input);
  put("rows", size[0]);
  put("columns", size[1]);
  put("k", size[2]);
  put("processes", report.processes);
  for (const FileContent& file : files) json["files"].push_back(file.name);
  Json& options = json["options"];
  option_fields(context, Put{options});
  options["precision"] = precision;
  options["tfidf"] = !context.idf.empty();
  if (report.svd_relative_error) put("svd_relative_error", *report.svd_relative_error);
  if (!context.stability.empty()) {
    put("stability", context.stability);
    put("outlier_threshold", context.outlier_threshold);
  }
  report_fields(report, put);
  return dump(json);
}

void read_context(const fs::path& folder, const Json& manifest, Context& context, Report& report) {
  const Get get{manifest};
  get("command", context.command);
  get("input", context.input);
  get("processes", report.processes);
  option_fields(context, Get{manifest.at("options")});
  report_fields(report, get);
  if (manifest.contains("svd_relative_error")) {
    get("svd_relative_error", report.svd_relative_error.emplace());
  }
  if (manifest.contains("stability")) {
    get("stability", context.stability);
    get("outlier_threshold", context.outlier_threshold);
  }
  if (lists(manifest, "idf.npy")) context.idf = load_matrix<double>(folder / "idf.npy").values;
  if (lists(manifest, "labels.json")) {
    const Json labels = read_json(folder / "labels.json");
    Get{labels}("rows", context.row_labels);
    Get{labels}("columns", context.column_labels);
  }
}

template <class T>
Saved<T> load_as(const fs::path& folder, const Json& manifest) {
  Saved<T> saved;
  read_context(folder, manifest, saved, saved.result);
  const auto& W = saved.result.W = load_matrix<T>(folder / "W.npy");
  const auto& H = saved.result.H = load_matrix<T>(folder / "H.npy");
  const auto fits = [](const auto& list, Index size) {
    return list.empty() || std::ssize(list) == size;
  };
  if (manifest.at("rows") != W.rows || manifest.at("columns") != H.cols ||
      manifest.at("k") != W.cols || W.cols != H.rows || !fits(saved.row_labels, W.rows) ||
      !fits(saved.column_labels, H.cols) || !fits(saved.stability, H.rows) ||
      !fits(saved.idf, saved.documents == Documents::rows ? H.cols : W.rows)) {
    throw InvalidInput(folder.string() + " is damaged: the sizes of its files do not agree");
  }
  return saved;
}

Json nested(const DenseMatrix<double>& matrix) {
  Json rows = Json::array();
  for (Index row = 0; row < matrix.rows; ++row) {
    const double* first = &matrix(row, 0);
    rows.push_back(std::vector<double>(first, first + matrix.cols));
  }
  return rows;
}

}  // namespace

void check_destination(const fs::path& folder) {
  check_writable(folder);
  replaceable_files(folder);
  if (fs::exists(folder) && !supports_replacing(folder)) {
    throw WriteError(folder.string() +
                     " is on a file system without symbolic links, where a result cannot be "
                     "replaced safely; choose a folder that does not exist yet");
  }
}

bool is_result_file(const fs::path& path) {
  std::error_code error;
  return std::count(result_files.begin(), result_files.end(), path.filename()) > 0 &&
         fs::exists(path.parent_path() / "fit.json", error);
}

template <class T>
void save(const fs::path& folder, const Saved<T>& saved, const Cancelled& cancelled) {
  const auto& W = saved.result.W;
  const auto& H = saved.result.H;
  const std::string w_header = npy_header(W.rows, W.cols, sizeof(T));
  const std::string h_header = npy_header(H.rows, H.cols, sizeof(T));
  const std::string idf_header = npy_header(1, std::ssize(saved.idf), sizeof(double));
  const std::string labels = dump({{"rows", saved.row_labels}, {"columns", saved.column_labels}});
  std::vector<FileContent> files = {{"W.npy", {w_header, bytes_of(W.values)}},
                                    {"H.npy", {h_header, bytes_of(H.values)}}};
  if (!saved.idf.empty()) files.push_back({"idf.npy", {idf_header, bytes_of(saved.idf)}});
  if (!saved.row_labels.empty() || !saved.column_labels.empty()) {
    files.push_back({"labels.json", {labels}});
  }
  files.push_back({"fit.json"});
  const std::string manifest = manifest_json(saved, saved.result, {W.rows, H.cols, H.rows},
                                             std::is_same_v<T, float> ? "f32" : "f64", files);
  files.back().pieces = {manifest};
  replace_files(folder, files, [&] { return replaceable_files(folder); }, cancelled);
}

AnySaved load(const fs::path& folder) {
  const Json manifest = read_manifest(folder);
  try {
    if (manifest.at("options").at("precision") == "f32") return load_as<float>(folder, manifest);
    return load_as<double>(folder, manifest);
  } catch (const Json::exception& error) {
    throw InvalidInput(
        fmt::format("{} has a damaged fit.json or labels.json: {}", folder.string(), error.what()));
  }
}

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

template void save(const fs::path&, const Saved<float>&, const Cancelled&);
template void save(const fs::path&, const Saved<double>&, const Cancelled&);

}  // namespace cunmf::io
