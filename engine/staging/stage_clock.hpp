#pragma once

#include <xferplan/plan.hpp>

#include "base/clock.hpp"

namespace xferplan::detail {

/// Adds up how long each stage of a staged copy had work. One thread at a time uses it.
class StageClock {
 public:
  /// From now until the next call, these stages have work.
  void note(bool host_is_busy, bool link_is_busy) {
    const Clock::time_point now = Clock::now();
    const double seconds = std::chrono::duration<double>(now - since_).count();
    host_seconds_ += host_is_busy_ ? seconds : 0;
    link_seconds_ += link_is_busy_ ? seconds : 0;
    since_ = now;
    host_is_busy_ = host_is_busy;
    link_is_busy_ = link_is_busy;
  }

  void add_to(Timing& timing) const {
    timing.host_seconds += host_seconds_;
    timing.link_seconds += link_seconds_;
  }

 private:
  Clock::time_point since_;
  bool host_is_busy_ = false;
  bool link_is_busy_ = false;
  double host_seconds_ = 0;
  double link_seconds_ = 0;
};

}  // namespace xferplan::detail
