#include "cli/read_input.hpp"

#include <array>

#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/processes.hpp"

namespace cunmf::cli {
namespace {

template <class T>
Dataset<T> read_as(const Arguments& arguments, const Options& options, Share share) {
  ReadOptions reading = arguments.reading;
  reading.allow_missing = options.missing != Missing::error;
  reading.threads = options.threads;
  reading.share = share;
  reading.spell = spell_as_flag;
  Dataset<T> data = read<T>(arguments.input, reading);
  data.documents = arguments.documents;
  return data;
}

AnyDataset read_in(Precision precision, const Arguments& arguments, const Options& options,
                   Share share) {
  if (precision == Precision::automatic && options.device == Device::reference) {
    precision = Precision::f64;
  }
  if (precision != Precision::f64) {
    try {
      return read_as<float>(arguments, options, share);
    } catch (const NeedsDouble&) {
      if (precision == Precision::f32) throw;
      note("some values are outside the range of float32, so this runs in float64");
    }
  }
  return read_as<double>(arguments, options, share);
}

template <class... Values>
auto numbers(Values... values) {
  return std::array{static_cast<double>(values)...};
}

}  // namespace

AnyDataset read_input(const Arguments& arguments, const Options& options, Precision precision,
                      Processes& processes, Share share) {
  AnyDataset input;
  processes.together([&] {
    input = read_in(precision, arguments, options, share);
    const auto compare = [&](const auto& data) {
      processes.require_same(
          "what they find in " + arguments.input,
          numbers(data.all_rows(), data.all_cols(), data.view().is_sparse(), input.index()));
      require_same_input(arguments, data.row_labels, data.column_labels, processes);
    };
    std::visit(compare, input);
  });
  return input;
}

}  // namespace cunmf::cli
