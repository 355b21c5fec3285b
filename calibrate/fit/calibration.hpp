#pragma once

#include <xferplan/calibrate.hpp>

#include "calibrate/experiments/calibration_fixture.hpp"

namespace xferplan::detail {

/// Reported as the last step, in place of "done", if time ran out before some curves were measured.
inline constexpr std::string_view kOutOfTimeStep = "out of time";

/// calibrate(), with the settings given instead of taken from options.quick.
[[nodiscard]] Profile calibrate_with(Driver& driver, const CalibrateOptions& options,
                                     const CalibrationSettings& settings);

}  // namespace xferplan::detail
