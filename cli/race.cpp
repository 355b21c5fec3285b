#include "cli/race.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <vector>
#include <xferplan/copy.hpp>

#include "calibrate/fit/sampler.hpp"
#include "cli/pattern.hpp"
#include "base/names.hpp"
#include "base/size_text.hpp"

namespace xferplan::cli {
namespace {

constexpr int kRounds = 5;
/// A runner's turn repeats a short transfer, so that the median is that of copies which follow each other.
constexpr std::size_t kTurnBytes = 256 * detail::kMiB;
constexpr std::size_t kMostCallsInTurn = 9;

Timing median_of(const std::vector<Timing>& timings) {
  std::vector<double> measured;
  std::vector<double> predicted;
  for (const Timing& timing : timings) {
    measured.push_back(timing.seconds);
    predicted.push_back(timing.predicted_seconds);
  }
  return {detail::median(measured), detail::median(predicted)};
}

}  // namespace

Race::Race(Context& context, std::size_t largest_bytes, std::size_t largest_extent, std::size_t cold_bytes)
    : context_(context),
      driver_(detail::system_driver()),
      scope_(driver_, context.device()),
      device_(driver_, largest_extent),
      pageable_(driver_, Memory::pageable, std::max(largest_extent, cold_bytes)),
      // As much as calibration pins.
      pinned_(driver_, Memory::pinned, std::max(largest_bytes, cold_bytes / 4)) {
  context.prepare();
}

std::byte* Race::cold_buffer(Runner runner, const Transfer& transfer) {
  const std::size_t bytes = is_shaped(runner) ? transfer.extent(&Tiling::host_pitch) : transfer.bytes;
  return (runner == Runner::cuda_pinned ? pinned_ : pageable_).take(bytes);
}

Timing Race::copy(Runner runner, const Transfer& transfer, std::byte* host) {
  if (is_shaped(runner) && transfer.tiling) {
    return copy_shaped(runner, transfer, *transfer.tiling, host);
  }
  const bool up = transfer.direction == Direction::up;
  std::byte* const dst = up ? device_.data() : host;
  const std::byte* const src = up ? host : device_.data();
  const Options options{.context = &context_};
  const Stream stream;
  Timing timing;
  timing.seconds = detail::time_of([&] {
    for (std::size_t call = 0, begin = 0; call < transfer.calls; ++call) {
      const std::size_t end = transfer.bytes * (call + 1) / transfer.calls;
      if (runner == Runner::xferplan) {
        last_plan_ = plan_and_copy(dst + begin, src + begin, end - begin, stream, options);
        timing.predicted_seconds += last_plan_.predicted_seconds;
      } else {
        driver_.copy(dst + begin, src + begin, end - begin, stream.handle());
      }
      driver_.synchronize(stream.handle());
      begin = end;
    }
  });
  // A call that went to CUDA unexamined predicts nothing.
  if (runner != Runner::xferplan || !last_plan_.examined) {
    const Request call{transfer.bytes / transfer.calls, transfer.direction,
                       runner == Runner::cuda_pinned ? Memory::pinned : Memory::pageable};
    timing.predicted_seconds =
        static_cast<double>(transfer.calls) * context_.planner().plan(call).baseline_seconds;
  }
  return timing;
}

bool Race::is_right(Runner runner, const Transfer& transfer) {
  // A round trip, of which CUDA makes the other half. The seed is new, so stale bytes on the GPU show.
  const auto travel = [&](Direction direction, std::byte* host) {
    const bool is_tested = direction == transfer.direction;
    copy(is_tested ? runner : Runner::cuda_pageable,
         is_tested ? transfer : Transfer{direction, transfer.bytes}, host);
  };
  const std::uint64_t seed = ++checks_;
  std::byte* const host = cold_buffer(runner, transfer);
  write_pattern({host, transfer.bytes}, seed);
  travel(Direction::up, host);
  std::memset(host, 0, transfer.bytes);
  travel(Direction::down, host);
  return holds_pattern({host, transfer.bytes}, seed);
}

void Race::check(Runner runner, const Transfer& transfer) {
  const bool right = is_shaped(runner) && transfer.tiling
                         ? is_right_shaped(runner, transfer, *transfer.tiling)
                         : is_right(runner, transfer);
  if (!right) {
    const bool is_ours = runner == Runner::xferplan || runner == Runner::xferplan_shaped;
    throw std::runtime_error(
        fmt::format("{} gave wrong bytes in a copy of {} {}; {}", is_ours ? "xferplan" : "CUDA",
                    detail::format_size(transfer.bytes), to_string(transfer.direction),
                    is_ours ? "set XFERPLAN_DISABLE=1 and report this bug" : "check the GPU's health"));
  }
}

RaceResult Race::run(const Transfer& transfer) {
  constexpr std::array kRunners{Runner::cuda_pageable, Runner::cuda_pinned, Runner::xferplan,
                                Runner::cuda_shaped, Runner::xferplan_shaped};
  const std::span<const Runner> runners =
      std::span(kRunners).first(transfer.tiling ? kRunners.size() : detail::index_of(Runner::cuda_shaped));
  for (const Runner runner : runners) {
    check(runner, transfer);
  }
  const std::size_t repeats =
      std::max<std::size_t>(std::min(kTurnBytes / transfer.bytes, kMostCallsInTurn / transfer.calls), 1);
  std::array<std::vector<Timing>, kRunners.size()> timings;
  for (int round = 0; round < kRounds; ++round) {
    for (const Runner runner : runners) {
      for (std::size_t repeat = 0; repeat < repeats; ++repeat) {
        timings[detail::index_of(runner)].push_back(copy(runner, transfer, cold_buffer(runner, transfer)));
      }
    }
  }
  const auto median = [&](Runner runner) { return median_of(timings[detail::index_of(runner)]); };
  RaceResult result{transfer, median(Runner::xferplan), median(Runner::cuda_pageable),
                    median(Runner::cuda_pinned), last_plan_};
  if (transfer.tiling) {
    result.shaped = {median(Runner::xferplan_shaped), median(Runner::cuda_shaped), last_shaped_plan_};
  }
  return result;
}

}  // namespace xferplan::cli
