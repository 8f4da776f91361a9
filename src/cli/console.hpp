// The terminal: notes, the progress bar and Ctrl-C. Results go to stdout, and these to stderr.
#pragma once

#include <chrono>
#include <functional>
#include <string_view>

#include <cunmf/io.hpp>
#include <cunmf/options.hpp>

namespace cunmf::cli {

void note(std::string_view message);
/// For every process but the first, and for any that has failed.
void silence_notes();

/// Ctrl-C ends the program at once, since nothing is on disk until write_out().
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
