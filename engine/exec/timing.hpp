#pragma once

#include <xferplan/plan.hpp>

#include "planner/cost/costs.hpp"

namespace xferplan::detail {

/// Fills in the stages' times for a route that does not measure them: each stage in use counts as always
/// busy.
[[nodiscard]] inline Timing with_stages(Timing timing, const Plan& plan) {
  if (timing.host_seconds == 0 && timing.link_seconds == 0) {
    const bool on_host =
        plan.direction == Direction::host || (crosses_link(plan.direction) && is_unpinned(plan.memory));
    timing.host_seconds = on_host ? timing.copy_seconds : 0;
    timing.link_seconds = crosses_link(plan.direction) ? timing.copy_seconds : 0;
  }
  return timing;
}

}  // namespace xferplan::detail
