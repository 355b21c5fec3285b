#pragma once

#include <algorithm>
#include <atomic>

#include "base/clock.hpp"
#include "planner/cost/budget.hpp"

namespace xferplan::detail {

/// Tells a burst of copies, for which waking the workers and keeping them awake pays, from single ones.
/// Racing threads may lose a count, which only delays a burst.
class RecentCopies {
 public:
  /// Back-to-back copies count as a burst once they have moved this much.
  static constexpr std::size_t kBurstBytes = 256 * kKiB;
  /// Copies are back to back up to this gap. Waking takes about 100 us, which is not worth a dozen threads'
  /// spinning for much longer.
  static constexpr std::chrono::microseconds kLongestGap{250};

  /// For a copy that starts now.
  [[nodiscard]] bool are_a_burst(Clock::time_point now) const {
    return get(run_bytes_) >= kBurstBytes && get(run_copies_) >= get(copies_to_wake_) && continues_run(now);
  }

  /// Whether another copy is likely to follow this one closely, as this one or one of the last three did.
  [[nodiscard]] bool expect_another(Clock::time_point now) const {
    return get(were_close_) % 8 != 0 || follows_closely(now);
  }

  /// For a copy of at least kSmallestStagedBytes. A queued copy's end is a guess.
  void note(std::size_t bytes, Clock::time_point start, Clock::time_point end) {
    const bool is_close = follows_closely(start);
    if (!continues_run(start)) {
      end_run();
    }
    set(run_bytes_, std::min(get(run_bytes_) + bytes, kBurstBytes));
    set(run_copies_, get(run_copies_) + 1);
    set(were_close_, get(were_close_) * 2 + (is_close ? 1 : 0));
    last_end_.store(end, std::memory_order_relaxed);
  }

 private:
  using Count = std::atomic<std::size_t>;
  static std::size_t get(const Count& count) { return count.load(std::memory_order_relaxed); }
  static void set(Count& count, std::size_t value) { count.store(value, std::memory_order_relaxed); }

  [[nodiscard]] bool follows_closely(Clock::time_point now) const {
    return now - last_end_.load(std::memory_order_relaxed) < kLongestGap;
  }

  /// Until a run is a burst, its gaps must be shorter, since faster copies may leave longer ones.
  [[nodiscard]] bool continues_run(Clock::time_point now) const {
    constexpr std::chrono::microseconds kLongestFirstGap{100};
    const bool is_burst = get(run_copies_) > get(copies_to_wake_);
    return now - last_end_.load(std::memory_order_relaxed) < (is_burst ? kLongestGap : kLongestFirstGap);
  }

  /// Copies at a steady pace may be close only while they are slow. Waking the workers then ends the run at
  /// once, so each time that happens, the next run must be over twice as long first.
  void end_run() {
    constexpr std::size_t kCopiesThatRepay = 3;
    constexpr std::size_t kMostCopiesToWake = 256;
    const std::size_t copies = get(run_copies_);
    const std::size_t needed = get(copies_to_wake_);
    if (copies <= needed) {
      set(copies_to_wake_, std::max<std::size_t>(needed / 2, 1));
    } else {
      set(copies_to_wake_,
          copies - needed < kCopiesThatRepay ? std::min(2 * needed + 1, kMostCopiesToWake) : 1);
    }
    set(run_bytes_, 0);
    set(run_copies_, 0);
  }

  Count run_bytes_{0};
  Count run_copies_{0};
  Count copies_to_wake_{1};
  Count were_close_{0};  ///< A bit for each of the latest copies.
  std::atomic<Clock::time_point> last_end_{};
};

/// Of the whole process, because it is asked before a copy's GPU is known.
inline constinit RecentCopies recent_copies;

}  // namespace xferplan::detail
