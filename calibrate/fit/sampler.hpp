#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "calibrate/fit/fit.hpp"
#include "base/clock.hpp"
#include "planner/profile/profile_data.hpp"

namespace xferplan::detail {

/// Of at least one value.
[[nodiscard]] double median(std::vector<double> values);

/// The median of some timings of one size, and how uncertain it is.
[[nodiscard]] Sample summarize(std::size_t bytes, const std::vector<double>& seconds);

template <typename Action>
[[nodiscard]] double time_of(Action&& action) {
  const Clock::time_point start = Clock::now();
  std::forward<Action>(action)();
  return seconds_since(start);
}

/// How to measure one curve.
struct Experiment {
  CurveKey key;
  /// In rising order. Those past one that takes long are left out, since the curve is straight by then.
  std::vector<std::size_t> sizes;
  /// Runs once, and returns the seconds that count.
  std::function<double(std::size_t bytes)> run;
  /// If set, the curve holds only the time that this does not account for.
  std::function<double(std::size_t bytes)> explained = nullptr;
  /// A profile is of no use without it. Any other is dropped if it fails or time runs out.
  bool required = false;
  /// The first run of a size is not counted, since it finds the caches as another size has left them.
  bool settles = false;
  /// Up to 3, for a curve that deserves more of the time.
  unsigned passes_in_round = 1;
};

/// Samples the experiments in turn, so that a disturbance spoils one sample of many and not many of one,
/// until each one's noise is low or the deadline has passed. Adds their fitted curves to the profile.
/// `between` is called between samples, and may throw. False if time ran out before some curve was begun.
bool measure(std::span<const Experiment> experiments, Clock::time_point deadline,
             const std::function<void()>& between, ProfileData& profile);

}  // namespace xferplan::detail
