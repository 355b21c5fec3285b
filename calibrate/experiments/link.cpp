#include <algorithm>

#include "calibrate/experiments/experiments.hpp"
#include "engine/device/pinning.hpp"
#include "engine/staging/blocking_run.hpp"

namespace xferplan::detail {
namespace {

/// Enough that the first chunk's latency is a small part of the whole.
constexpr std::size_t kChunksInRun = 32;

class IdleHost final : public HostSide {
 public:
  void move(std::size_t /*offset*/, std::size_t /*bytes*/, std::byte* /*packed*/) const override {}
};

Experiment cuda_call(CalibrationFixture& fixture, Direction direction, Memory memory) {
  std::vector<std::size_t> sizes = fixture.sizes(4 * kKiB);
  sizes.insert(sizes.begin(), {1, kKiB});
  if (!fixture.is_quick()) {
    // The call changes its method somewhere among these.
    sizes.insert(sizes.end(), {12 * kKiB, 24 * kKiB, 48 * kKiB, 96 * kKiB});
    std::ranges::sort(sizes);
  }
  return {.key = {.path = Path::cuda, .direction = direction, .memory = memory},
          .sizes = sizes,
          .run =
              [&fixture, direction, memory, runs = std::size_t{0}](std::size_t bytes) mutable {
                // Few real sizes are whole cache lines.
                return fixture.time_directly(fixture.descriptor(
                    direction, memory, bytes - (bytes >= 4 * kKiB ? ++runs % kHostLineBytes : 0)));
              },
          .required = memory == Memory::pageable || memory == Memory::pinned};
}

Experiment kernel_in_place(CalibrationFixture& fixture, Direction direction) {
  return {{.path = Path::mapped, .direction = direction},
          fixture.sizes(kKiB),
          [&fixture, direction](std::size_t bytes) {
            return fixture.time_plan({.route = Route::kernel},
                                     fixture.descriptor(direction, Memory::pinned, bytes));
          }};
}

Experiment both_ways(CalibrationFixture& fixture) {
  return {{.path = Path::both_ways},
          fixture.sizes(4 * kKiB, fixture.largest_bytes() / 2),
          [&fixture](std::size_t bytes) {
            const ContiguousDescriptor up = fixture.descriptor(Direction::up, Memory::pinned, bytes);
            const ContiguousDescriptor down = fixture.descriptor(Direction::down, Memory::pinned, bytes);
            return time_of([&] {
              up.queue_directly(fixture.stream(0));
              down.queue_directly(fixture.stream(1));
              fixture.driver().synchronize(fixture.stream(0));
              fixture.driver().synchronize(fixture.stream(1));
            });
          }};
}

Experiment chunks(CalibrationFixture& fixture, Direction direction, unsigned streams) {
  const CurveKey key{.path = Path::chunk, .direction = direction, .streams = streams};
  const std::size_t largest = std::min(kMaxChunkBytes, fixture.largest_bytes() / kChunksInRun);
  return {key, fixture.sizes(kMinSlotBytes / 4, largest), [&fixture, key](std::size_t chunk_bytes) {
            const Plan plan = staged_plan(key, chunk_bytes * kChunksInRun, chunk_bytes, key.streams);
            ContiguousDevice device(fixture.driver(), key.direction, fixture.device(plan.bytes));
            const auto lease = fixture.lease(plan);
            return time_of([&] { run_blocking(fixture.driver(), *lease, plan, IdleHost(), &device); }) /
                   kChunksInRun;
          }};
}

Experiment submitting(CalibrationFixture& fixture, Direction direction) {
  const CurveKey key{.path = Path::submit, .direction = direction};
  return {key, fixture.sizes(kMinSlotBytes, kMiB), [&fixture, key](std::size_t bytes) {
            const auto lease = fixture.lease(staged_plan(key, bytes, bytes, 1));
            Channel& channel = lease->channel();
            ContiguousDevice device(fixture.driver(), key.direction, fixture.device(bytes));
            const Finally finish([&] { drain(fixture.driver(), lease->streams().front()); });
            const double seconds = time_of([&] {
              for (std::size_t chunk = 0; chunk < kChunksInRun; ++chunk) {
                device.queue(0, bytes, lease->slots().front(), lease->streams().front());
                fixture.driver().queue_flags(channel.moved().front().at(channel.draw_tickets(1)),
                                             std::nullopt, lease->streams().front());
              }
            });
            return seconds / kChunksInRun;
          }};
}

Experiment pinning(CalibrationFixture& fixture, Memory memory) {
  return {
      {.path = Path::pin, .memory = memory}, fixture.sizes(64 * kKiB), [&fixture, memory](std::size_t bytes) {
        const std::byte* host = fixture.host(memory, bytes);
        return time_of([&] {
          pin_as_allowed(fixture.driver(), host, bytes, true);
          fixture.driver().unpin(host);
        });
      }};
}

}  // namespace

std::vector<Experiment> link_experiments(CalibrationFixture& fixture, const Costs& /*known*/) {
  std::vector<Experiment> experiments{cuda_call(fixture, Direction::device, Memory::pageable),
                                      kernel_in_place(fixture, Direction::device)};
  for (const Direction direction : kLinkDirections) {
    experiments.push_back(cuda_call(fixture, direction, Memory::pinned));
    for (const unsigned streams : {1U, 2U, kMaxStreams}) {
      experiments.push_back(chunks(fixture, direction, streams));
    }
    experiments.push_back(submitting(fixture, direction));
    experiments.push_back(kernel_in_place(fixture, direction));
  }
  experiments.push_back(both_ways(fixture));
  for (const Memory memory : kUnpinnedMemories) {
    for (const Direction direction : kLinkDirections) {
      experiments.push_back(cuda_call(fixture, direction, memory));
    }
    experiments.push_back(pinning(fixture, memory));
  }
  return experiments;
}

}  // namespace xferplan::detail
