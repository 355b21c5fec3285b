#pragma once

#include <algorithm>
#include <atomic>

#include "base/clock.hpp"
#include "planner/cost/budget.hpp"

namespace xferplan::detail {

/// Tells a burst of copies, for which waking the workers and keeping them awake pays, from single ones. It
/// covers the whole process, because it is asked before a copy's GPU is known. Racing threads may lose a
/// count, which only delays a burst.
class RecentCopies {
 public:
  /// Back-to-back copies count as a burst once they have moved this much.
  static constexpr std::size_t kBurstBytes = 256 * kKiB;
  /// Copies are back to back up to this gap. Waking takes about 100 us, which is not worth a dozen threads'
  /// spinning for much longer.
  static constexpr std::chrono::microseconds kLongestGap{250};

  [[nodiscard]] static bool are_a_burst() {
    return burst_bytes.load(std::memory_order_relaxed) >= kBurstBytes && follows_closely(Clock::now());
  }

  /// For a copy that is about to start. Returns whether the next is likely to follow it closely, as one of
  /// the last four did.
  static bool note_start() {
    const unsigned close =
        (were_close.load(std::memory_order_relaxed) * 2 + (follows_closely(Clock::now()) ? 1 : 0)) % 16;
    were_close.store(close, std::memory_order_relaxed);
    return close != 0;
  }

  /// A queued copy ends `later` than its call.
  static void note_end(std::size_t bytes, Clock::duration later = {}) {
    if (bytes >= kSmallestStagedBytes) {
      const Clock::time_point now = Clock::now();
      const std::size_t before = follows_closely(now) ? burst_bytes.load(std::memory_order_relaxed) : 0;
      burst_bytes.store(std::min(before + bytes, kBurstBytes), std::memory_order_relaxed);
      last_end.store(now + later, std::memory_order_relaxed);
    }
  }

 private:
  [[nodiscard]] static bool follows_closely(Clock::time_point now) {
    return now - last_end.load(std::memory_order_relaxed) < kLongestGap;
  }

  static inline std::atomic<std::size_t> burst_bytes{0};
  static inline std::atomic<Clock::time_point> last_end{};
  static inline std::atomic<unsigned> were_close{0};  ///< A bit for each of the latest copies.
};

}  // namespace xferplan::detail
