#include "calibrate/verify/stopwatch.hpp"

#include "calibrate/fit/sampler.hpp"
#include "engine/staging/worker_pool.hpp"
#include "planner/select/model.hpp"

namespace xferplan::detail {
namespace {

/// By then the workers that a plan needs are awake, and those of the plan before it asleep.
constexpr double kSettleSeconds = 1.2 * std::chrono::duration<double>(kSpinBeforeSleep).count();
/// A copy this long does not feel them.
constexpr double kLongSeconds = 4e-3;
constexpr double kTurnSeconds = 2 * kSettleSeconds;
constexpr std::size_t kMostLapsInTurn = 9;

}  // namespace

Stopwatch::Stopwatch(Context& context, std::size_t pool_bytes)
    : context_(context),
      driver_(system_driver()),
      pool_bytes_(pool_bytes),
      scope_(driver_, context.device()),
      device_(driver_, 2 * largest_extent()),
      device_rotation_(2 * largest_extent()) {
  for (const Memory memory : {Memory::pageable, Memory::pinned, Memory::untouched, Memory::file_mapped}) {
    pools_[index_of(memory)].emplace(driver_, memory,
                                     memory == Memory::pageable ? pool_bytes : largest_extent());
  }
  context.prepare();
}

Lap Stopwatch::run(const CopyCase& copy, const Options& options) {
  const bool down = copy.direction == Direction::down;
  std::byte* const far = device(copy.device_extent());
  std::byte* const near =
      copy.host_offset + (copy.direction == Direction::device
                                     ? device(copy.host_extent())
                                     : pools_[index_of(copy.memory)]->take(copy.host_extent()));
  std::byte* const dst = down ? near : far;
  const std::byte* const src = down ? far : near;
  pieces_.clear();
  for (std::size_t piece = 0; copy.form == Form::batch && piece < copy.runs; ++piece) {
    pieces_.push_back(
        {dst + piece * copy.dst_pitch(), src + piece * copy.src_pitch(), copy.width});
  }
  Lap lap;
  lap.seconds = time_of([&] {
    if (copy.form == Form::contiguous) {
      lap.plan = plan_and_copy(dst, src, copy.width, {}, options);
    } else if (copy.form == Form::batch) {
      lap.plan = plan_and_copy_batch(pieces_, {}, options);
    } else {
      lap.plan = plan_and_copy_2d(dst, copy.dst_pitch(), src, copy.src_pitch(),
                                  copy.width, copy.runs, {}, options);
    }
    driver_.synchronize(Stream().handle());
  });
  if (!lap.plan.examined) {
    lap.plan = context_.planner().model().direct(copy.request());
  }
  return lap;
}

std::vector<Lap> Stopwatch::take_turn(const CopyCase& copy, const std::optional<Plan>& plan) {
  const Options options{.context = &context_, .plan = plan};
  const Clock::time_point start = Clock::now();
  std::vector<Lap> laps;
  while (laps.empty() || (laps.size() < kMostLapsInTurn && seconds_since(start) < kTurnSeconds)) {
    const bool settled = seconds_since(start) > kSettleSeconds;
    if (const Lap lap = run(copy, options); settled || lap.seconds > kLongSeconds) {
      laps.push_back(lap);
    }
  }
  return laps;
}

}  // namespace xferplan::detail
