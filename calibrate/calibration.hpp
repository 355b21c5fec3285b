#pragma once

#include <xferplan/calibrate.hpp>

#include "calibrate/rig.hpp"

namespace xferplan::detail {

/// calibrate(), with the effort given instead of taken from options.quick.
[[nodiscard]] Profile calibrate_with(Driver& driver, const CalibrateOptions& options, const Effort& effort);

}  // namespace xferplan::detail
