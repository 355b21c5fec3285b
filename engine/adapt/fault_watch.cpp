#include "engine/adapt/fault_watch.hpp"

#include <algorithm>

#include "engine/host/page_probe.hpp"

namespace xferplan::detail {
namespace {

/// Enough to outlast the uploads of the same size that come between two downloads.
constexpr int kLooks = 3;
/// CUDA's call takes three or four times as long into untouched pages as for its slower pageable direction.
constexpr double kSlowdown = 2;

double seconds_per_byte(const Costs& costs, Direction direction) {
  return costs.link(direction).pageable().cuda->seconds(kProbeFromBytes) / kProbeFromBytes;
}

}  // namespace

FaultWatch::FaultWatch(const Costs& costs, std::size_t examined_from)
    : examined_from_(examined_from),
      slow_seconds_per_byte_(kSlowdown * std::max(seconds_per_byte(costs, Direction::up),
                                                  seconds_per_byte(costs, Direction::down))) {}

void FaultWatch::note_unexamined(std::size_t bytes, Clock::duration took) {
  // The copy may only have waited for its stream. Examining the next ones will tell.
  if (std::chrono::duration<double>(took).count() > slow_seconds_per_byte_ * static_cast<double>(bytes)) {
    suspect(bytes);
  }
}

void FaultWatch::note_examined(const Plan& plan) {
  if (plan.bytes >= examined_from_) {
    return;
  }
  if (plan.memory == Memory::untouched || plan.memory == Memory::file_mapped) {
    suspect(plan.bytes);
  } else if (suspects(plan.bytes)) {
    suspects_[slot_of(plan.bytes)].looks.fetch_sub(1, std::memory_order_relaxed);
  }
}

void FaultWatch::suspect(std::size_t bytes) {
  Suspect& suspect = suspects_[slot_of(bytes)];
  suspect.bytes.store(bytes, std::memory_order_relaxed);
  suspect.looks.store(kLooks, std::memory_order_relaxed);
}

}  // namespace xferplan::detail
