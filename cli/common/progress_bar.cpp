#include "cli/common/progress_bar.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ostream>

namespace xferplan::cli {

void ProgressBar::show(double fraction, std::string_view step) {
  // The line stays within 80 columns, since one that wraps cannot be redrawn.
  constexpr std::size_t kBarWidth = 24;
  constexpr std::size_t kStepWidth = 46;
  const double done = std::clamp(fraction, 0.0, 1.0);
  const std::string filled(static_cast<std::size_t>(done * kBarWidth), '#');
  draw(fmt::format("[{:.<{}}] {:3.0f}% {}", filled, kBarWidth, 100 * done, step.substr(0, kStepWidth)));
}

void ProgressBar::draw(std::string line) {
  if (console_.err_is_terminal && line != shown_) {
    shown_ = std::move(line);
    console_.err << '\r' << shown_ << "\x1b[K" << std::flush;
  }
}

}  // namespace xferplan::cli
