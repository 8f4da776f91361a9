#include "cli/flags.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "io/names.hpp"
#include "io/text.hpp"

namespace cunmf::cli {
namespace {

double parse_loss(const std::string& text) {
  if (text == "frobenius") return frobenius;
  if (text == "kl") return kullback_leibler;
  if (text == "is") return itakura_saito;
  if (const auto beta = io::to_number(text); beta && std::isfinite(*beta)) return *beta;
  throw CLI::ValidationError("--loss", text + " is not frobenius, kl, is or a number");
}

template <class Value>
void add_field(CLI::App& app, const OptionField& field, Value& target) {
  std::string help = field.help;
  if constexpr (std::is_enum_v<Value>) {
    add_choice(app, field.flag, target, io::names_of(target), help);
  } else if constexpr (std::is_same_v<Value, bool>) {
    app.add_flag(field.flag, target, help);
  } else {
    if (field.role == Role::method) help += fmt::format(" (default {})", target);
    if constexpr (std::is_integral_v<Value>) {
      add_count(app, field.flag, target, std::max<Index>(field.least, 0), help,
                std::is_signed_v<Value> ? field.most : UINT64_MAX);
    } else if (field.name == std::string_view("beta")) {
      const auto set = [&target](const std::string& text) { target = parse_loss(text); };
      app.add_option_function<std::string>(field.flag, set, help)
          ->type_name("frobenius|kl|is|BETA");
    } else {
      app.add_option(field.flag, target, help);
    }
  }
}

}  // namespace

void add_field(CLI::App& app, Options& options, std::string_view name) {
  for_each_option([&](const OptionField& field, auto member) {
    if (field.name == name) add_field(app, field, options.*member);
  });
}

void add_fields(CLI::App& app, Options& options, Role role) {
  for_each_option([&](const OptionField& field, auto member) {
    if (field.role == role && app.get_option_no_throw(field.flag) == nullptr) {
      add_field(app, field, options.*member);
    }
  });
}

std::vector<Index> parse_ranks(const std::vector<std::string>& items) {
  std::vector<Index> ranks;
  for (const std::string_view item : items) {
    const auto rank = [&](std::string_view text, double least) {
      const double value = io::to_number(text).value_or(0);
      if (value >= least && value <= max_rank && value == std::floor(value)) {
        return static_cast<Index>(value);
      }
      throw CLI::ValidationError("-k", fmt::format("{} is not like 5, 2..20 or 10..100:10", item));
    };
    const std::string_view range = item.substr(0, item.find(':'));
    const std::size_t dots = range.find("..");
    const Index first = rank(range.substr(0, dots), 1);
    const Index last = dots == std::string_view::npos ? first : rank(range.substr(dots + 2), first);
    const Index step = range == item ? 1 : rank(item.substr(range.size() + 1), 1);
    for (Index k = first; k <= last; k += step) ranks.push_back(k);
  }
  return ranks;
}

void add_running(CLI::App& app, Arguments& to) {
  app.option_defaults()->group("Running");
  add_fields(app, to.options, Role::method);
  add_fields(app, to.options, Role::resources);
  app.add_flag("-q,--quiet", to.quiet, "No progress bar or summary");
}

void add_result(CLI::App& app, Arguments& to) {
  add_path(app, "DIR", to.result, "", "A folder that cunmf wrote")->required();
}

}  // namespace cunmf::cli
