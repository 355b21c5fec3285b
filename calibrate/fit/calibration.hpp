#pragma once

#include <xferplan/calibrate.hpp>

#include "calibrate/experiments/calibration_fixture.hpp"

namespace xferplan::detail {

/// The last step that is reported, in place of "done", if there was no time for some curves.
inline constexpr std::string_view kOutOfTimeStep = "out of time";

/// calibrate(), with the settings given instead of taken from options.quick.
[[nodiscard]] Profile calibrate_with(Driver& driver, const CalibrateOptions& options, const CalibrationSettings& settings);

}  // namespace xferplan::detail
