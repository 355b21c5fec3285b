#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <xferplan/plan.hpp>

#include "base/clock.hpp"
#include "planner/cost/costs.hpp"

namespace xferplan::detail {

/// Remembers the sizes at which copies met page faults, since only then is an isolated copy of a few MiB
/// worth examining. Safe from many threads; a race only adds or skips one check.
class FaultWatch {
 public:
  /// Copies of `examined_from` bytes or more are always examined.
  FaultWatch(const Costs& costs, std::size_t examined_from);

  [[nodiscard]] bool suspects(std::size_t bytes) const {
    const Suspect& suspect = suspects_[slot_of(bytes)];
    return suspect.bytes.load(std::memory_order_relaxed) == bytes &&
           suspect.looks.load(std::memory_order_relaxed) > 0;
  }
  void note_unexamined(std::size_t bytes, Clock::duration took);
  void note_examined(const Plan& plan);

 private:
  struct Suspect {
    std::atomic<std::size_t> bytes{0};
    std::atomic<int> looks{0};  ///< The size is dropped after this many more checks find no fault.
  };
  /// A prime, since sizes are often multiples of large powers of two.
  static constexpr std::size_t kSlots = 13;

  [[nodiscard]] static std::size_t slot_of(std::size_t bytes) { return bytes % kSlots; }
  void suspect(std::size_t bytes);

  const std::size_t examined_from_;
  const double slow_seconds_per_byte_;
  std::array<Suspect, kSlots> suspects_{};
};

}  // namespace xferplan::detail
