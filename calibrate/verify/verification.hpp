#pragma once

#include <cmath>
#include <functional>
#include <span>
#include <vector>
#include <xferplan/context.hpp>

#include "base/clock.hpp"
#include "calibrate/fixture/copy_case.hpp"

namespace xferplan::detail {

/// How the planner did on one copy. Times are medians.
struct CaseResult {
  CopyCase copy;
  Plan chosen;
  double seconds = 0;
  Plan best;  ///< The chosen one, unless another was faster.
  double best_seconds = 0;
  /// How far two timings of the chosen plan lay apart, as a fraction.
  double noise = 0;

  [[nodiscard]] double error() const { return std::abs(chosen.predicted_seconds - seconds) / seconds; }
  [[nodiscard]] double regret() const { return seconds / best_seconds - 1; }

  /// Back to back. In a short copy, one microsecond is several percent.
  [[nodiscard]] bool is_long() const { return !copy.after_pause && seconds >= 50e-6; }
  [[nodiscard]] bool is_short() const { return !copy.after_pause && !is_long(); }
  [[nodiscard]] bool is_after_pause() const { return copy.after_pause; }
};

struct Scores {
  std::size_t cases = 0;
  double median_error = 0;
  double p95_error = 0;
  double mean_regret = 0;
  double max_regret = 0;
  double noise_floor = 0;  ///< The mean noise.

  /// All 0 for no results.
  [[nodiscard]] static Scores of(std::span<const CaseResult> results);
  [[nodiscard]] static Scores of(std::span<const CaseResult> results, bool (CaseResult::*is_counted)() const);
};

struct VerifyOptions {
  std::uint64_t seed = 0;
  std::size_t max_cases = 0;
  Clock::time_point deadline;
  std::size_t pool_bytes = 0;  ///< At least 16 MiB.
  /// Called between timings with the fraction done and the current copy. It may throw.
  std::function<void(double, const CopyCase&)> progress;
};

/// Times random copies until there are `max_cases` results or the deadline has passed, so there may be none.
/// The context must be new, and no longer backs off afterwards. Throws Error.
[[nodiscard]] std::vector<CaseResult> verify(Context& context, const VerifyOptions& options);

}  // namespace xferplan::detail
