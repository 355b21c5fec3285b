#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <xferplan/plan.hpp>

#include "base/clock.hpp"

namespace xferplan::detail {

/// Compares one kind of plan with CUDA's call, and suspends ("rests") the plan while it is slower. Times are
/// ratios to the profile's prediction for CUDA's call. Safe from many threads.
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
  /// In units of one copy by CUDA's call. Enough to absorb a quiet machine's rare stall, but not a busy
  /// one's.
  static constexpr double kMostCredit = 16;
  static constexpr unsigned kFirstRest = 4;

  std::mutex mutex_;
  /// The time that recent plans have saved over CUDA's call.
  double credit_ = kMostCredit;
  bool lost_last_ = false;
  /// The lowest ratio among the latest consecutive losses.
  double losing_ratio_ = 0;

  /// The best time of CUDA's call in the last rest, and for how many more copies it replaces the prediction.
  double direct_ratio_ = 1;
  unsigned direct_lasts_ = 0;
  unsigned direct_timings_ = 0;

  unsigned rest_ = 0;  ///< The length of the current rest, in copies.
  unsigned rested_ = 0;
  unsigned next_rest_ = kFirstRest;
  Clock::time_point resting_since_;
};

/// An engine's BackOffs: one for each cause that can slow a plan down.
class BackOffs {
 public:
  /// For plans that wait while the GPU is full, whatever their size.
  [[nodiscard]] BackOff& of_gpu() { return gpu_; }
  /// For plans that need host threads. By size, since a late thread matters less to a longer copy.
  [[nodiscard]] BackOff& of_host(const Plan& plan);

 private:
  static constexpr std::size_t kSizeClasses = 6;

  BackOff gpu_;
  std::array<std::array<BackOff, kSizeClasses>, 2> host_;  ///< By direction.
};

}  // namespace xferplan::detail
