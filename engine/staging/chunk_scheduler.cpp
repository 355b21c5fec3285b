#include "engine/staging/chunk_scheduler.hpp"

#include <algorithm>

namespace xferplan::detail {

bool Conveyor::host_is_quiet(const PieceQueue& pieces) {
  while (copied_ < opened_ && pieces.is_done(copied_)) {
    ++copied_;
  }
  return copied_ == opened_;
}

bool Conveyor::advance(PieceQueue& pieces) {
  const std::size_t steps_before = opened_ + copied_ + moved_;
  while (moved_ < released_ && flag_of(moved_).has_reached(ticket_of(moved_))) {
    ++moved_;
  }
  static_cast<void>(host_is_quiet(pieces));
  for (const std::size_t end = up_ ? std::min(chunks_, moved_ + work_.slots.size()) : moved_;
       opened_ < end;) {
    pieces.open(opened_++);
  }
  const bool changed = opened_ + copied_ + moved_ != steps_before;
  if (changed) {
    note_stages();
  }
  return changed;
}

std::size_t Conveyor::releasable() const {
  return up_ ? copied_ : std::min(chunks_, copied_ + work_.slots.size());
}

}  // namespace xferplan::detail
