#include "engine/adapt/back_off.hpp"

#include <algorithm>
#include <bit>

#include "base/names.hpp"
#include "base/units.hpp"

namespace xferplan::detail {
namespace {

/// A plan that loses again after a rest gets a longer one, so that the retries cost next to nothing.
constexpr unsigned kRestGrowth = 4;
constexpr unsigned kLongestRest = 1024;
/// A rest also ends after this long, so that slow or rare copies do not wait for the full count.
constexpr std::chrono::seconds kLongestRestTime{10};
/// After a failed retry, the rest lasts this many copies for each CUDA call's worth of time that it lost.
constexpr double kRestPerLoss = 32;
/// On a busy machine, any one or two timings of CUDA's call may be stalls.
constexpr unsigned kDirectTimings = 3;
constexpr unsigned kDirectLasts = 64;
/// If a plan is kSurprise times slower than predicted, the machine has changed. CUDA's call is then assumed
/// to take as little as kLeastDirectRatio of its own prediction.
constexpr double kSurprise = 1.25;
constexpr double kLeastDirectRatio = 0.75;

}  // namespace

BackOff::Advice BackOff::advise(Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  if (rested_ >= rest_ || (rested_ >= kFirstRest && now - resting_since_ > kLongestRestTime)) {
    rest_ = 0;
    return Advice::go;
  }
  return rested_++ < kDirectTimings ? Advice::rest_and_time : Advice::rest;
}

void BackOff::note_plan(double ratio, double predicted_ratio, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  if (rested_ < rest_) {
    return;  // This copy began before another thread's copy started the current rest.
  }
  const double against_direct =
      ratio /
      (direct_lasts_ > 0 ? direct_ratio_ : std::clamp(kSurprise * predicted_ratio, kLeastDirectRatio, 1.0));
  direct_lasts_ -= std::min(direct_lasts_, 1U);
  credit_ = std::min(credit_ + 1 - against_direct, kMostCredit);
  const bool lost = against_direct > 1;
  const bool lost_twice = lost && lost_last_;
  losing_ratio_ = lost_twice ? std::min(losing_ratio_, ratio) : ratio;
  lost_last_ = lost;

  if (lost_twice || credit_ < 0) {
    const double earned = next_rest_ > kFirstRest ? kRestPerLoss * (against_direct - 1) : 0;
    rest_ = static_cast<unsigned>(std::clamp<double>(earned, next_rest_, kLongestRest));
    direct_timings_ = 0;
    rested_ = 0;
    resting_since_ = now;
    next_rest_ = std::min(kRestGrowth * next_rest_, kLongestRest);
    credit_ = 1;
    lost_last_ = false;
  } else if (credit_ >= kMostCredit) {
    next_rest_ = kFirstRest;
  }
}

void BackOff::note_direct(double ratio) {
  const std::scoped_lock lock(mutex_);
  direct_ratio_ = direct_timings_++ == 0 ? ratio : std::min(direct_ratio_, ratio);
  direct_lasts_ = kDirectLasts;
  if (direct_timings_ == kDirectTimings && losing_ratio_ < direct_ratio_) {
    rest_ = 0;
  }
}

BackOff& BackOffs::of_host(const Plan& plan) {
  // Each class spans a factor of 4.
  const std::size_t size_class = std::bit_width(plan.bytes / (256 * kKiB)) / 2;
  return host_[index_of(plan.direction)][std::min(size_class, kSizeClasses - 1)];
}

}  // namespace xferplan::detail
