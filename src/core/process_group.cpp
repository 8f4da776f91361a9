#include "core/process_group.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <string>
#include <type_traits>

#include <fmt/core.h>

#include "core/option_table.hpp"

namespace cunmf {
namespace {

// An error as numbers, since a communicator only adds: its kind, two sizes, then its text.
enum Failure { other, option, input, device, device_memory, caller, host_memory };
constexpr std::size_t text_offset = 3;
constexpr std::size_t failure_length = 1024;

std::vector<double> encode(const std::exception_ptr& failure) {
  std::vector<double> numbers(failure_length);
  const auto put = [&](Failure kind, std::string_view text) {
    numbers[0] = kind;
    text = text.substr(0, failure_length - text_offset - 1);
    std::copy(text.begin(), text.end(), numbers.begin() + text_offset);
  };
  try {
    std::rethrow_exception(failure);
  } catch (const OutOfDeviceMemory& error) {
    put(device_memory, "");
    numbers[1] = static_cast<double>(error.bytes_needed);
    numbers[2] = static_cast<double>(error.bytes_free);
  } catch (const OutOfMemory& error) {
    put(host_memory, "");
    numbers[1] = static_cast<double>(error.bytes_needed);
    numbers[2] = static_cast<double>(error.bytes_available);
  } catch (const CallerError& error) {
    put(caller, error.what());
    numbers[1] = error.kind;
  } catch (const DeviceError& error) {
    put(device, error.what());
  } catch (const InvalidInput& error) {
    put(input, error.what());
  } catch (const InvalidOption& error) {
    put(option, error.what());
  } catch (const std::bad_alloc&) {
    put(other, "out of memory");
  } catch (const std::exception& error) {
    put(other, error.what());
  } catch (...) {
    put(other, "an unknown error");
  }
  return numbers;
}

std::exception_ptr decode(const std::vector<double>& numbers, std::string text) {
  for (std::size_t i = text_offset; numbers[i] != 0; ++i) text += static_cast<char>(numbers[i]);
  switch (static_cast<int>(numbers[0])) {
    case option:
      return std::make_exception_ptr(InvalidOption(text));
    case input:
      return std::make_exception_ptr(InvalidInput(text));
    case device:
      return std::make_exception_ptr(DeviceError(text));
    case device_memory:
      return std::make_exception_ptr(OutOfDeviceMemory(static_cast<std::size_t>(numbers[1]),
                                                       static_cast<std::size_t>(numbers[2])));
    case host_memory:
      return std::make_exception_ptr(OutOfMemory("one process's part",
                                                 static_cast<std::size_t>(numbers[1]),
                                                 static_cast<std::size_t>(numbers[2])));
    case caller:
      return std::make_exception_ptr(CallerError(text, static_cast<int>(numbers[1])));
    default:
      return std::make_exception_ptr(Error(text));
  }
}

}  // namespace

void ProcessGroup::guard(const std::function<void()>& work) {
  if (!are_several()) return work();
  try {
    work();
    checkpoint();
  } catch (...) {
    if (std::current_exception() == shared_failure_) throw;
    std::array<double, 2> flags{1, 0};
    sum_unchecked(flags);
    share_failure(std::current_exception(), static_cast<int>(flags[0]));
  }
}

bool ProcessGroup::any(bool holds) {
  if (!are_several()) return holds;
  std::array<double, 2> flags{0, holds ? 1.0 : 0.0};
  sum_unchecked(flags);
  if (flags[0] > 0) share_failure(nullptr, static_cast<int>(flags[0]));
  return flags[1] > 0;
}

void ProcessGroup::share_failure(const std::exception_ptr& own, int failures) {
  std::vector<double> failed(size());
  failed[index()] = own ? 1 : 0;
  sum_unchecked(failed);
  const auto first = std::find(failed.begin(), failed.end(), 1.0) - failed.begin();
  std::vector<double> numbers =
      first == index() ? encode(own) : std::vector<double>(failure_length);
  sum_unchecked(numbers);
  shared_failure_ = decode(numbers, failures == size() ? "" : fmt::format("process {}: ", first));
  // What a callback threw is not ours to replace.
  if (own && first == index() && static_cast<int>(numbers[0]) == other) shared_failure_ = own;
  std::rethrow_exception(shared_failure_);
}

void ProcessGroup::sum_unchecked(std::span<double> values) {
  communicator_->sum({values.data(), values.size(), true, Memory::host, stream_});
}

void ProcessGroup::sum(std::span<double> values) {
  if (!are_several()) return;
  checkpoint();
  sum_unchecked(values);
}

double ProcessGroup::sum(double value) {
  sum({&value, 1});
  return value;
}

std::vector<double> ProcessGroup::gather(std::span<const double> own) {
  std::vector<double> all(own.size() * size());
  std::copy(own.begin(), own.end(), all.begin() + std::ssize(own) * index());
  sum(all);
  return all;
}

void ProcessGroup::require_same(std::string_view what, std::span<const double> values) {
  if (!are_several()) return;
  const std::vector<double> all = gather(values);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i] == all[i % values.size()]) continue;
    throw InvalidInput(fmt::format("processes 0 and {} differ in {}", i / values.size(), what));
  }
}

void ProcessGroup::require_same_options(const Options& options) {
  if (!are_several()) return;
  std::vector<double> numbers;
  for_each_option([&]<class Value>(const OptionField& field, Value Options::* member) {
    if (field.role == Role::resources) return;
    numbers.push_back(static_cast<double>(options.*member));
    // A double does not hold all of a seed's bits.
    if constexpr (std::is_same_v<Value, std::uint64_t>) {
      numbers.push_back(static_cast<std::uint32_t>(options.*member));
    }
  });
  require_same("their options", numbers);
}

ValueSummary ProcessGroup::merge(ValueSummary own, Index first_position) {
  if (!are_several()) return own;
  const auto number = [](Index count) { return static_cast<double>(count); };
  const std::array packed{own.sum,
                          own.squares,
                          own.max,
                          number(own.missing),
                          number(own.invalid),
                          own.invalid > 0 ? number(first_position + own.first_invalid) : 0,
                          number(own.positive),
                          own.least};
  const std::vector<double> all = gather(packed);
  ValueSummary merged;
  for (const double* part = all.data(); part != all.data() + all.size(); part += packed.size()) {
    merged = cunmf::merge(merged, {part[0], part[1], part[2], static_cast<Index>(part[3]),
                                   static_cast<Index>(part[4]),
                                   part[4] > 0 ? static_cast<Index>(part[5]) : no_position,
                                   static_cast<Index>(part[6]), part[7]});
  }
  return merged;
}

void ProcessGroup::exchange(Exchange kind, Executor& executor, Collective values) {
  if (!are_several()) return;
  void* const place = values.data;
  const std::size_t bytes = values.count * values.value_bytes();
  const bool staged = values.memory == Memory::device && communicator_->memory() == Memory::host;
  if (staged) {
    staging_.resize(std::max(staging_.size(), bytes));
    executor.copy(staging_.data(), place, bytes);
    executor.wait();
    checkpoint();  // a GPU may have failed, and the host has stopped anyway
    values.data = staging_.data();
    values.memory = Memory::host;
  }
  if (kind == Exchange::sum) communicator_->sum(values);
  if (kind == Exchange::sum_own_part) communicator_->sum_own_part(values);
  if (kind == Exchange::share_parts) communicator_->share_parts(values);
  if (staged) executor.copy(place, staging_.data(), bytes);
}

}  // namespace cunmf
