#include "cli/console.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <exception>
#include <string>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace cunmf::cli {
namespace {

constexpr std::string_view erase_line = "\r\033[K";

std::atomic<bool> silent = false;
std::atomic<bool> writing = false;
std::atomic<bool> bar_shown = false;
std::atomic<int> pending_signal = 0;

// Safe in a signal handler, as stdio is not.
void put(std::string_view text) {
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
}

// Dying of the signal, not exiting, lets a shell loop around us stop too.
void die_of(int signal) {
  if (bar_shown) put(erase_line);
  if (!silent) put("cunmf: interrupted\n");
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void on_signal(int signal) {
  pending_signal = signal;
  if (!writing) die_of(signal);
}

std::string time_left(const Progress& progress) {
  if (!(progress.fraction > 0)) return "--:--";
  const double seconds = progress.seconds * (1 / progress.fraction - 1);
  const auto whole = std::lround(std::clamp(seconds, 0.0, 1e9));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void note(std::string_view message) {
  aside(fmt::format("note: {}", message));
}

void tell(const std::vector<std::string>& notes) {
  for (const std::string& text : notes) note(text);
}

void tell_of_gpu_failure(const std::string& failure) {
  if (!failure.empty())
    note(fmt::format("the CPU did the work, because the GPU failed: {}", failure));
}

void aside(std::string_view line) {
  erase_bar();
  if (!silent) fmt::print(stderr, "{}\n", line);
}

void erase_bar() {
  if (bar_shown.exchange(false)) put(erase_line);
}

void silence_notes() {
  silent = true;
}

void handle_signals() {
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit is then an error like a full disk
}

void write_out(const std::function<void(const Cancelled&)>& write) {
  std::exception_ptr failure;
  writing = true;
  try {
    write([] { return pending_signal != 0; });
  } catch (...) {
    failure = std::current_exception();
  }
  writing = false;
  if (pending_signal != 0) die_of(pending_signal);
  if (failure) std::rethrow_exception(failure);
}

ProgressBar::ProgressBar(Options& options, bool quiet) : options_(options) {
  if (quiet || silent || isatty(STDERR_FILENO) == 0) return;
  options.progress = [this](const Progress& progress) {
    draw(progress);
    return true;
  };
}

ProgressBar::~ProgressBar() {
  options_.progress = nullptr;
  erase_bar();
}

void ProgressBar::draw(const Progress& progress) {
  constexpr std::size_t cells = 16;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_drawn_ < std::chrono::milliseconds(100)) return;
  last_drawn_ = now;

  const double done = progress.fraction > 0 ? std::min(progress.fraction, 1.0) : 0;
  const std::string place = progress.fits > 1
                                ? fmt::format("{} of {} fits", progress.fits_done, progress.fits)
                                : fmt::format("iteration {}", progress.iteration);
  const std::string line = fmt::format("[{:{}}] {:3.0f}%  {}  loss {:.6g}  {} left",
                                       std::string(std::lround(done * cells), '#'), cells,
                                       100 * done, place, progress.loss, time_left(progress));
  bar_shown = true;
  put(fmt::format("{}{}", erase_line, line.substr(0, terminal_width() - 1)));
}

}  // namespace cunmf::cli
