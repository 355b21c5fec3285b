#pragma once

#include <chrono>

namespace xferplan::detail {

using Clock = std::chrono::steady_clock;

inline double seconds_of(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

inline Clock::duration duration_of(double seconds) {
  return std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double seconds_since(Clock::time_point start) { return seconds_of(Clock::now() - start); }

}  // namespace xferplan::detail
