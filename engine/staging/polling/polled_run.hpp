#pragma once

#include <xferplan/plan.hpp>

#include "engine/staging/stage_clock.hpp"
#include "engine/staging/stager.hpp"

namespace xferplan::detail {

enum class PolledOutcome : std::uint8_t {
  done,
  gpu_is_full,  ///< The kernel did not start in time.
  stalled,      ///< It started, and then it or a thread stopped moving slices.
};

/// Runs a copy through the lease's slots, with a kernel that takes each slice as soon as it is ready. The
/// host must not block. Unless it is done, the kernel was revoked and the copy must be made again in another
/// way. However it ends, nothing touches the caller's memory or the slots afterwards.
[[nodiscard]] PolledOutcome run_polled(Driver& driver, const Stager::ChannelLease& lease,
                                       PollingStream& stream, const Plan& plan, const Sides& sides,
                                       StageClock* clock = nullptr);

}  // namespace xferplan::detail
