#include "core/interruption.hpp"

#include <utility>

namespace cunmf {
namespace {

thread_local Interruption* innermost = nullptr;

}  // namespace

Interruption::Interruption(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

Interruption::~Interruption() {
  innermost = outer_;
}

Interruption* Interruption::current() {
  return innermost;
}

void Interruption::look() {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_ < std::chrono::milliseconds(100)) return;
  last_ = now;
  check_();
}

}  // namespace cunmf
