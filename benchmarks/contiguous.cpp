#include <fmt/format.h>

#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"
#include "benchmarks/fixed_ring.hpp"
#include "engine/host/cpus.hpp"

namespace xferplan::bench {
namespace {

using detail::kGiB;
using detail::kKiB;
using detail::kMiB;

Contender ring_copier(Direction direction, std::size_t bytes) {
  static auto* const ring = new FixedRing;
  return copier("ring", direction, Memory::pageable, bytes, [=](std::byte* dst, const std::byte* src) {
    direction == Direction::up ? ring->upload(dst, src, bytes) : ring->download(dst, src, bytes);
  });
}

void add_copy(std::string_view group, Direction direction, Memory memory, std::size_t bytes,
              RaceRules rules) {
  const std::string name =
      fmt::format("{}/{}/{}/{}", group, to_string(direction), to_string(memory), size_name(bytes));
  add_case(name, [=](benchmark::State& state) {
    Plan plan;
    std::vector<Contender> contenders{
        copier("xferplan", direction, memory, bytes,
               [&](std::byte* dst, const std::byte* src) { plan = plan_and_copy(dst, src, bytes); }),
        cuda_copier("cuda", direction, memory, bytes)};
    if (memory == Memory::pageable && bytes >= 256 * kKiB && rules.pause.count() == 0) {
      contenders.push_back(cuda_copier("pinned", direction, Memory::pinned, bytes));
      // On fewer CPUs its threads would go on spinning into the next contender's turn.
      if (detail::usable_cpus().budget >= FixedRing::kThreads) {
        contenders.push_back(ring_copier(direction, bytes));
      }
    }
    const double seconds = race(state, contenders, rules).front();
    state.counters["GB/s"] = static_cast<double>(bytes) / seconds / 1e9;
    state.SetLabel(to_string(plan));
  });
}

const bool kRegistered = [] {
  using std::chrono::milliseconds;
  for (const std::size_t bytes : {std::size_t{1}, kKiB, 16 * kKiB, 64 * kKiB, 256 * kKiB, 512 * kKiB, kMiB,
                                  2 * kMiB, 4 * kMiB, 16 * kMiB, 64 * kMiB, 256 * kMiB, kGiB, 4 * kGiB}) {
    const RaceRules rules{.fewest_rounds = bytes >= kGiB ? 3U : 7U};
    for (const Direction direction : {Direction::up, Direction::down}) {
      add_copy("copy", direction, Memory::pageable, bytes, rules);
      add_copy("copy", direction, Memory::pinned, bytes, rules);
    }
    if (bytes >= kMiB && bytes <= kGiB) {
      add_copy("copy", Direction::down, Memory::untouched, bytes, rules);
      add_copy("copy", Direction::up, Memory::file_mapped, bytes, rules);
    }
  }
  for (const Direction direction : {Direction::up, Direction::down}) {
    for (const std::size_t bytes : {4 * kKiB, 256 * kKiB, 512 * kKiB, kMiB, 2 * kMiB, 4 * kMiB, 16 * kMiB}) {
      add_copy("after_10ms", direction, Memory::pageable, bytes,
               {.fewest_rounds = 15, .pause = milliseconds(10)});
    }
    for (const std::size_t bytes : {4 * kKiB, kMiB, 4 * kMiB}) {
      add_copy("after_1s", direction, Memory::pageable, bytes,
               {.fewest_rounds = 5, .pause = milliseconds(1000)});
    }
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
