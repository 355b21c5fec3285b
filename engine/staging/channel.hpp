#pragma once

#include <array>
#include <span>

#include "engine/staging/flags.hpp"
#include "planner/cost/budget.hpp"

namespace xferplan::detail {

/// The flags for one staged copy at a time. Channels are reused, and their tickets keep counting up.
class Channel {
 public:
  static constexpr std::size_t kFlagBytes = Flag::kBytes * (kMaxStreams + 1);

  /// `flags` holds kFlagBytes.
  void attach(const Block& flags) {
    for (std::size_t stream = 0; stream < kMaxStreams; ++stream) {
      moved_[stream] = Flag(flags.at(stream * Flag::kBytes));
    }
    gate_ = Flag(flags.at(kMaxStreams * Flag::kBytes));
  }

  /// Brings unused flags up to date, so that none falls 2^31 tickets behind and compares as ahead.
  void refresh_flags() const {
    for (const Flag& flag : moved_) {
      flag.set(last_ticket_);
    }
    gate_.set(last_ticket_);
  }

  /// Returns the first of `count` new tickets.
  Ticket draw_tickets(std::size_t count) {
    const Ticket first = last_ticket_ + 1;
    last_ticket_ += static_cast<Ticket>(count);
    return first;
  }

  [[nodiscard]] std::span<const Flag> moved() const { return moved_; }
  /// The flag that the host sets and an asynchronous copy's stream waits for.
  [[nodiscard]] const Flag& gate() const { return gate_; }

 private:
  std::array<Flag, kMaxStreams> moved_;
  Flag gate_;
  /// Starts just short of wrapping, so that every program exercises the wrap at once and not after a week.
  Ticket last_ticket_ = ~Ticket{0} - 100;
};

}  // namespace xferplan::detail
