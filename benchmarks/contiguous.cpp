#include <fmt/format.h>

#include <ctime>
#include <thread>
#include <xferplan/xferplan.hpp>

#include "benchmarks/buffers.hpp"
#include "benchmarks/fixed_ring.hpp"
#include "engine/host/cpus.hpp"

namespace xferplan::bench {
namespace {

using detail::kGiB;
using detail::kKiB;
using detail::kMiB;

Method ring_copier(Direction direction, std::size_t bytes) {
  static auto* const ring = new FixedRing;
  return copier("ring", direction, Memory::pageable, bytes, [=](std::byte* dst, const std::byte* src) {
    direction == Direction::up ? ring->upload(dst, src, bytes) : ring->download(dst, src, bytes);
  });
}

/// The CPU time of all threads, including the time that workers keep spinning after a copy.
double cpu_seconds_per_gb(const Method& method, std::size_t bytes, const Sampling& sampling) {
  constexpr std::chrono::milliseconds kWorkersAsleepAfter{5};
  constexpr std::size_t kEnoughBytes = 256 * kMiB;
  const std::size_t copies = sampling.pause.count() > 0 ? 5 : detail::divide_up(kEnoughBytes, bytes);
  std::this_thread::sleep_for(kWorkersAsleepAfter);
  const std::clock_t start = std::clock();
  for (std::size_t copy = 0; copy < copies; ++copy) {
    std::this_thread::sleep_for(std::min(sampling.pause, kWorkersAsleepAfter));
    method.run();
  }
  std::this_thread::sleep_for(kWorkersAsleepAfter);
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC /
         (static_cast<double>(copies * bytes) / 1e9);
}

void add_copy(std::string_view group, Direction direction, Memory memory, std::size_t bytes,
              Sampling sampling) {
  const std::string name =
      fmt::format("{}/{}/{}/{}", group, to_string(direction), to_string(memory), size_name(bytes));
  add_case(name, [=](benchmark::State& state) {
    Plan plan;
    std::vector<Method> methods{
        copier("xferplan", direction, memory, bytes,
               [&](std::byte* dst, const std::byte* src) { plan = plan_and_copy(dst, src, bytes); }),
        cuda_copier("cuda", direction, memory, bytes)};
    const bool may_stage = memory == Memory::pageable && bytes >= 256 * kKiB;
    if (may_stage && sampling.pause.count() == 0) {
      methods.push_back(cuda_copier("pinned", direction, Memory::pinned, bytes));
      // On fewer CPUs its threads would go on spinning into the next method's turn.
      if (detail::usable_cpus().budget >= FixedRing::kThreads) {
        methods.push_back(ring_copier(direction, bytes));
      }
    }
    const double seconds = compare(state, methods, sampling).front();
    state.counters["GB/s"] = static_cast<double>(bytes) / seconds / 1e9;
    for (std::size_t index = 0; may_stage && index < 2; ++index) {
      state.counters[methods[index].name + "_cpu_s/GB"] = cpu_seconds_per_gb(methods[index], bytes, sampling);
    }
    state.SetLabel(to_string(plan));
  });
}

const bool kRegistered = [] {
  using std::chrono::milliseconds;
  for (const std::size_t bytes : {std::size_t{1}, kKiB, 16 * kKiB, 64 * kKiB, 256 * kKiB, 512 * kKiB, kMiB,
                                  2 * kMiB, 4 * kMiB, 16 * kMiB, 64 * kMiB, 256 * kMiB, kGiB, 4 * kGiB}) {
    const Sampling sampling{.min_rounds = bytes >= kGiB ? 3U : 7U};
    for (const Direction direction : {Direction::up, Direction::down}) {
      add_copy("copy", direction, Memory::pageable, bytes, sampling);
      add_copy("copy", direction, Memory::pinned, bytes, sampling);
    }
    if (bytes >= kMiB && bytes <= kGiB) {
      add_copy("copy", Direction::down, Memory::untouched, bytes, sampling);
      add_copy("copy", Direction::up, Memory::file_mapped, bytes, sampling);
    }
  }
  for (const Direction direction : {Direction::up, Direction::down}) {
    for (const std::size_t bytes :
         {4 * kKiB, 256 * kKiB, 512 * kKiB, kMiB, 2 * kMiB, 4 * kMiB, 16 * kMiB, 64 * kMiB}) {
      for (const Memory memory : {Memory::pageable, Memory::pinned}) {
        add_copy("after_10ms", direction, memory, bytes, {.min_rounds = 45, .pause = milliseconds(10)});
      }
    }
    for (const std::size_t bytes : {4 * kKiB, kMiB, 4 * kMiB}) {
      add_copy("after_1s", direction, Memory::pageable, bytes,
               {.min_rounds = 5, .pause = milliseconds(1000)});
    }
  }
  for (const std::size_t bytes : {kMiB, 2 * kMiB, 4 * kMiB}) {
    add_copy("after_10ms", Direction::down, Memory::untouched, bytes,
             {.min_rounds = 15, .pause = milliseconds(10)});
  }
  return true;
}();

}  // namespace
}  // namespace xferplan::bench
