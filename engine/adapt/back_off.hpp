#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <xferplan/plan.hpp>

#include "base/clock.hpp"

namespace xferplan::detail {

/// Watches how one kind of plan does against CUDA's call, and rests it while it loses. Times come as ratios
/// to what the profile predicts for that call. Safe from many threads.
class BackOff {
 public:
  enum class Advice : std::uint8_t {
    go,
    rest,
    rest_and_time,  ///< CUDA's call may have slowed down too: report its time to note_direct().
  };

  /// For a copy that is about to run.
  [[nodiscard]] Advice advise(Clock::time_point now);
  void note_plan(double ratio, double predicted_ratio, Clock::time_point now);
  void note_direct(double ratio);

 private:
  /// In copies by CUDA's call. It absorbs the rare stall of a quiet machine, but not those of a busy one.
  static constexpr double kMostCredit = 16;
  static constexpr unsigned kFirstRest = 4;

  std::mutex mutex_;
  /// What the plans have saved lately.
  double credit_ = kMostCredit;
  bool lost_last_ = false;
  /// The better of the losses in a row.
  double losing_ratio_ = 0;

  /// The least that CUDA's call took in the last rest, and for how many more copies that counts in place of
  /// its prediction.
  double direct_ratio_ = 1;
  unsigned direct_lasts_ = 0;
  unsigned direct_timings_ = 0;

  unsigned rest_ = 0;  ///< The copies that the current rest lasts.
  unsigned rested_ = 0;
  unsigned next_rest_ = kFirstRest;
  Clock::time_point resting_since_;
};

/// An engine's BackOffs: one for each cause that can slow a plan down.
class BackOffs {
 public:
  /// For plans that wait while the GPU is full, whatever their size.
  [[nodiscard]] BackOff& of_gpu() { return gpu_; }
  /// For plans that need the host's threads. The longer a copy, the less it feels a thread that is late.
  [[nodiscard]] BackOff& of_host(const Plan& plan);

 private:
  static constexpr std::size_t kSizeClasses = 6;

  BackOff gpu_;
  std::array<std::array<BackOff, kSizeClasses>, 2> host_;  ///< By direction.
};

}  // namespace xferplan::detail
