#pragma once

#include <algorithm>
#include <atomic>

#include "base/clock.hpp"
#include "engine/staging/worker_pool.hpp"

namespace xferplan::detail {

/// Tells a burst of copies, for which waking the workers pays, from a single one. It covers the whole
/// process, because it is asked before a copy's GPU is known. Racing threads may lose a count, which only
/// delays a burst.
class RecentCopies {
 public:
  /// Back-to-back copies count as a burst once they have moved this much.
  static constexpr std::size_t kBurstBytes = 256 * kKiB;

  [[nodiscard]] static bool are_a_burst() {
    return burst_bytes.load(std::memory_order_relaxed) >= kBurstBytes && follows_closely(Clock::now());
  }

  static void note(std::size_t bytes) {
    if (bytes >= kSmallestStagedBytes) {
      const Clock::time_point now = Clock::now();
      const std::size_t before = follows_closely(now) ? burst_bytes.load(std::memory_order_relaxed) : 0;
      burst_bytes.store(std::min(before + bytes, kBurstBytes), std::memory_order_relaxed);
      last_end.store(now, std::memory_order_relaxed);
    }
  }

 private:
  [[nodiscard]] static bool follows_closely(Clock::time_point now) {
    return now - last_end.load(std::memory_order_relaxed) < kSpinBeforeSleep;
  }

  static inline std::atomic<std::size_t> burst_bytes{0};
  static inline std::atomic<Clock::time_point> last_end{};
};

}  // namespace xferplan::detail
