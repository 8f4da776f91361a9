// Kinds of flag, and the groups of them that several commands share.
#pragma once

#include <charconv>
#include <limits>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "cli/commands.hpp"
#include "core/option_table.hpp"

namespace cunmf::cli {

inline constexpr Index max_rank = 1 << 20;

template <class Value>
using Choices = std::initializer_list<std::pair<std::string_view, Value>>;

template <class Target, class Names>
CLI::Option* add_choice(CLI::App& app, const std::string& flag, Target& target, const Names& names,
                        const std::string& help) {
  std::string listed;
  for (const auto& choice : names) listed.append(listed.empty() ? "" : "|").append(choice.first);
  const auto choose = [&target, flag, listed,
                       choices = std::vector(names.begin(), names.end())](const std::string& text) {
    for (const auto& [name, value] : choices) {
      if (name != text) continue;
      target = value;
      return;
    }
    throw CLI::ValidationError(flag, fmt::format("{} is not one of {}", text, listed));
  };
  return app.add_option_function<std::string>(flag, choose, help)->type_name(listed);
}

// Always decimal: CLI11 would read 010 as eight.
template <class Target>
CLI::Option* add_count(CLI::App& app, const std::string& flag, Target& target, std::uint64_t least,
                       const std::string& help,
                       std::uint64_t most = std::numeric_limits<int>::max()) {
  const auto parse = [=, &target](const std::string& text) {
    std::uint64_t count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc() || *end != '\0' || count < least || count > most) {
      throw CLI::ValidationError(
          flag, fmt::format("{} is not a whole number from {} to {}", text, least, most));
    }
    target = count;
  };
  return app.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

template <class Path>
CLI::Option* add_path(CLI::App& app, const std::string& flag, Path& target, const char* kind,
                      const std::string& help) {
  const auto not_empty = [](const std::string& path) { return path.empty() ? "is empty" : ""; };
  const auto set = [&target](const std::string& path) { target = path; };
  return app.add_option_function<std::string>(flag, set, help)->type_name(kind)->check(not_empty);
}

/// The option of that name in the table.
void add_field(CLI::App& app, Options& options, std::string_view name);
/// Those that have this role, and no flag yet.
void add_fields(CLI::App& app, Options& options, Role role);
/// Items such as 5, 2..20 and 10..100:10.
std::vector<Index> parse_ranks(const std::vector<std::string>& items);

void add_input(CLI::App& app, Arguments& to);
void add_running(CLI::App& app, Arguments& to);
void add_result(CLI::App& app, Arguments& to);
/// The commands that only read a result.
void add_viewers(CLI::App& root, Arguments& to);

}  // namespace cunmf::cli
