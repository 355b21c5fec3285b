#pragma once

#include <cstddef>
#include <span>

#include "planner/profile/curve.hpp"

namespace xferplan::detail {

/// The median time for one size.
struct Sample {
  std::size_t bytes = 0;
  double seconds = 0;
  double noise = 0;  ///< The relative uncertainty of that median.
};

/// Fits segments of latency + size / bandwidth, neither negative, on relative error. A segment is added only
/// where it explains more than noise could. Samples may come in any order; those of one size are averaged.
/// A single sample at 0 bytes gives a constant.
/// Throws Error: invalid_argument, for no samples or a value that is not finite.
[[nodiscard]] Curve fit_curve(std::span<const Sample> samples);

/// For residual costs, which may be negative: sample i's error and noise are relative to scale_seconds[i].
[[nodiscard]] Curve fit_curve(std::span<const Sample> samples, std::span<const double> scale_seconds);

}  // namespace xferplan::detail
