#pragma once

#include <functional>
#include <span>
#include <vector>

#include "calibrate/experiments/experiments.hpp"
#include "calibrate/fit/fit.hpp"
#include "planner/profile/profile_data.hpp"

namespace xferplan::detail {

/// The median of some timings of one size, and how uncertain it is.
[[nodiscard]] Sample summarize(std::size_t bytes, const std::vector<double>& seconds);

/// Samples the experiments in turn, until each one's noise is low or the deadline has passed, and adds their
/// fitted curves to the profile. Taking turns spreads a disturbance over many curves, where the median
/// removes it. `between` is called between samples, and may throw. False if time ran out before some curve
/// was begun.
bool measure(std::span<const Experiment> experiments, Clock::time_point deadline,
             const std::function<void()>& between, ProfileData& profile);

}  // namespace xferplan::detail
