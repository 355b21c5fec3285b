#include "engine/staging/chunk_scheduler.hpp"

#include <algorithm>

namespace xferplan::detail {

bool ChunkScheduler::host_is_quiet(const SliceQueue& slices) {
  while (copied_ < opened_ && slices.is_done(copied_)) {
    ++copied_;
  }
  return copied_ == opened_;
}

bool ChunkScheduler::advance(SliceQueue& slices) {
  const std::size_t steps_before = opened_ + copied_ + moved_;
  while (moved_ < released_ && flag_of(moved_).has_reached(ticket_of(moved_))) {
    ++moved_;
  }
  static_cast<void>(host_is_quiet(slices));
  for (const std::size_t end = up_ ? std::min(chunks_, moved_ + work_.slots.size()) : moved_;
       opened_ < end;) {
    slices.open(opened_++);
  }
  const bool changed = opened_ + copied_ + moved_ != steps_before;
  if (changed) {
    note_stages();
  }
  return changed;
}

std::size_t ChunkScheduler::releasable() const {
  return up_ ? copied_ : std::min(chunks_, copied_ + work_.slots.size());
}

}  // namespace xferplan::detail
