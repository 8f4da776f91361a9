// The terminal: notes, the progress bar and Ctrl-C. Results go to stdout, and these to stderr.
#pragma once

#include <chrono>
#include <functional>
#include <string_view>

#include <cunmf/io.hpp>
#include <cunmf/options.hpp>

namespace cunmf::cli {

void note(std::string_view message);
void tell(const std::vector<std::string>& notes);
void tell_of_gpu_failure(const std::string& failure);
/// A line about work in progress.
void aside(std::string_view line);
/// Makes room for a line of output. The bar comes back by itself.
void erase_bar();
/// For every process but the first, and for any that has failed.
void silence_notes();

/// Ctrl-C ends the program at once, since no result is on disk until write_out().
void handle_signals();

/// Runs a write that Ctrl-C cancels instead, so that it can tidy up before the program ends.
void write_out(const std::function<void(const Cancelled&)>& write);

/// Draws the progress of calls that use `options` until it is destroyed, on a terminal only.
class ProgressBar {
 public:
  ProgressBar(Options& options, bool quiet);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

 private:
  void draw(const Progress& progress);

  Options& options_;
  std::chrono::steady_clock::time_point last_drawn_;
};

}  // namespace cunmf::cli
