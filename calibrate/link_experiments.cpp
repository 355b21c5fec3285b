#include <algorithm>

#include "calibrate/experiments.hpp"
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

Experiment cuda_call(Rig& rig, Direction direction, Memory memory) {
  std::vector<std::size_t> sizes = rig.ladder(4 * kKiB);
  sizes.insert(sizes.begin(), {1, kKiB});
  if (!rig.is_quick()) {
    // The call changes its method somewhere among these.
    sizes.insert(sizes.end(), {12 * kKiB, 24 * kKiB, 48 * kKiB, 96 * kKiB});
    std::ranges::sort(sizes);
  }
  return {.key = {.path = Path::cuda, .direction = direction, .memory = memory},
          .sizes = sizes,
          .run =
              [&rig, direction, memory, runs = std::size_t{0}](std::size_t bytes) mutable {
                // Few real sizes are whole cache lines.
                return rig.time_directly(
                    rig.cargo(direction, memory, bytes - (bytes >= 4 * kKiB ? ++runs % kHostLineBytes : 0)));
              },
          .required = memory == Memory::pageable || memory == Memory::pinned};
}

Experiment kernel_in_place(Rig& rig, Direction direction) {
  return {
      {.path = Path::mapped, .direction = direction}, rig.ladder(kKiB), [&rig, direction](std::size_t bytes) {
        return rig.time_plan({.route = Route::kernel}, rig.cargo(direction, Memory::pinned, bytes));
      }};
}

Experiment both_ways(Rig& rig) {
  return {
      {.path = Path::both_ways}, rig.ladder(4 * kKiB, rig.largest_bytes() / 2), [&rig](std::size_t bytes) {
        const ContiguousCargo up = rig.cargo(Direction::up, Memory::pinned, bytes);
        const ContiguousCargo down = rig.cargo(Direction::down, Memory::pinned, bytes);
        return time_of([&] {
          up.queue_directly(rig.stream(0));
          down.queue_directly(rig.stream(1));
          rig.driver().synchronize(rig.stream(0));
          rig.driver().synchronize(rig.stream(1));
        });
      }};
}

Experiment chunks(Rig& rig, Direction direction, unsigned streams) {
  const CurveKey key{.path = Path::chunk, .direction = direction, .streams = streams};
  const std::size_t largest = std::min(kMaxChunkBytes, rig.largest_bytes() / kChunksInRun);
  return {key, rig.ladder(kMinSlotBytes / 4, largest), [&rig, key](std::size_t chunk_bytes) {
            const Plan plan = staged_plan(key, chunk_bytes * kChunksInRun, chunk_bytes, key.streams);
            ContiguousDevice device(rig.driver(), key.direction, rig.device(plan.bytes));
            const auto seat = rig.seat(plan);
            return time_of([&] { run_blocking(rig.driver(), *seat, plan, IdleHost(), &device); }) /
                   kChunksInRun;
          }};
}

Experiment submitting(Rig& rig, Direction direction) {
  const CurveKey key{.path = Path::submit, .direction = direction};
  return {key, rig.ladder(kMinSlotBytes, kMiB), [&rig, key](std::size_t bytes) {
            const auto seat = rig.seat(staged_plan(key, bytes, bytes, 1));
            Lane& lane = seat->lane();
            ContiguousDevice device(rig.driver(), key.direction, rig.device(bytes));
            const Finally finish([&] { drain(rig.driver(), seat->streams().front()); });
            const double seconds = time_of([&] {
              for (std::size_t chunk = 0; chunk < kChunksInRun; ++chunk) {
                device.queue(0, bytes, seat->slots().front(), seat->streams().front());
                rig.driver().queue_flags(lane.moved().front().at(lane.draw_tickets(1)), std::nullopt,
                                         seat->streams().front());
              }
            });
            return seconds / kChunksInRun;
          }};
}

Experiment pinning(Rig& rig, Memory memory) {
  return {{.path = Path::pin, .memory = memory}, rig.ladder(64 * kKiB), [&rig, memory](std::size_t bytes) {
            const std::byte* host = rig.host(memory, bytes);
            return time_of([&] {
              pin_as_allowed(rig.driver(), host, bytes, true);
              rig.driver().unpin(host);
            });
          }};
}

}  // namespace

std::vector<Experiment> link_experiments(Rig& rig, const Costs& /*known*/) {
  std::vector<Experiment> experiments{cuda_call(rig, Direction::device, Memory::pageable),
                                      kernel_in_place(rig, Direction::device)};
  for (const Direction direction : kLinkDirections) {
    experiments.push_back(cuda_call(rig, direction, Memory::pinned));
    for (const unsigned streams : {1U, 2U, kMaxStreams}) {
      experiments.push_back(chunks(rig, direction, streams));
    }
    experiments.push_back(submitting(rig, direction));
    experiments.push_back(kernel_in_place(rig, direction));
  }
  experiments.push_back(both_ways(rig));
  for (const Memory memory : kUnpinnedMemories) {
    for (const Direction direction : kLinkDirections) {
      experiments.push_back(cuda_call(rig, direction, memory));
    }
    experiments.push_back(pinning(rig, memory));
  }
  return experiments;
}

}  // namespace xferplan::detail
