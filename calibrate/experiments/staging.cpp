#include <algorithm>
#include <bit>
#include <thread>

#include "calibrate/experiments/experiments.hpp"
#include "planner/cost/staging_model.hpp"

namespace xferplan::detail {
namespace {

/// Long enough for the workers to stop spinning, and for their cores to fall idle.
constexpr auto kPause = 6 * kSpinBeforeSleep;

/// Nobody uploads much that was never written, and few download into a mapped file.
bool is_rare(Direction direction, Memory memory) {
  return memory == (direction == Direction::up ? Memory::untouched : Memory::file_mapped);
}

/// Demoting costs the host time to spare the link's, which pays only once the host can keep up with the link.
bool may_gain_by_demoting(Memory memory, unsigned threads) {
  constexpr unsigned kFewestThreads = 4;
  return can_demote() && memory != Memory::untouched && threads >= kFewestThreads;
}

std::vector<CurveKey> host_configs_to_measure(const CalibrationFixture& fixture, Direction direction,
                                              Memory memory) {
  const bool rare = is_rare(direction, memory);
  std::vector<CurveKey> keys;
  // Streaming stores first, since they are never far from the best, and time may run out.
  for (const Store store : {Store::streaming, Store::cached, Store::demoting}) {
    const bool wanted =
        store == Store::streaming || (!rare && (memory == Memory::pageable || !fixture.is_quick()));
    for (const unsigned threads : thread_counts(fixture.budget().threads, !rare && !fixture.is_quick())) {
      if (wanted && (store != Store::demoting || may_gain_by_demoting(memory, threads))) {
        keys.push_back({Path::host, direction, memory, store, threads});
      }
    }
  }
  return keys;
}

double time_warm(CalibrationFixture& fixture, const Plan& plan, bool with_link) {
  const ContiguousDescriptor descriptor = fixture.descriptor(plan.direction, plan.memory, plan.bytes);
  fixture.warm_up(plan);
  return with_link ? fixture.time_plan(plan, descriptor) : fixture.time_host_stage(plan, descriptor);
}

std::vector<std::size_t> staged_sizes(const CalibrationFixture& fixture, Memory memory) {
  std::vector<std::size_t> sizes = fixture.sizes(kSmallestStagedBytes);
  if (memory == Memory::pageable && sizes.back() > kFullShareBytes) {
    // Avoid multiples of the ring's size, which measure too fast: a copy of any other size starts on slots
    // that the previous copy has just left in cache.
    const auto large = std::ranges::lower_bound(sizes, kFullShareBytes);
    std::for_each(large, sizes.end() - 1, [](std::size_t& bytes) { bytes += bytes / 4; });
    // Near here the ring outgrows the cores' caches, and some host configurations become twice as fast.
    sizes.insert(large, kFullShareBytes * 3 / 4);
  }
  return sizes;
}

CurveKey key_of(Path path, Direction direction, Memory memory, const HostCopyConfig& host_config) {
  return {path, direction, memory, host_config.store, host_config.threads};
}

/// A staged plan for this host configuration, with the chunks that the planner would choose.
Plan best_plan(const LinkCosts& link, const CurveKey& key, const HostCopyConfig& host_config,
               std::size_t bytes) {
  const ChunkChoice choice =
      best_chunks(link, host_config, bytes, kFullShareBytes).value_or(ChunkChoice{.chunk_limit = kMiB});
  return staged_plan(key, bytes, choice.chunk_limit, choice.streams);
}

StagedCost cost_of(const LinkCosts& link, const HostCopyConfig& host_config, const Plan& plan) {
  return staged_cost(link, host_config, plan.bytes, {plan.chunk_bytes, plan.slots, plan.streams});
}

}  // namespace

std::vector<unsigned> thread_counts(unsigned threads, bool fine) {
  std::vector<unsigned> counts;
  for (unsigned count = 1; count < threads; count *= 2) {
    counts.push_back(count);
    if (const unsigned between = count + count / 2; fine && between > count && between < threads) {
      counts.push_back(between);
    }
  }
  counts.push_back(threads);
  return counts;
}

std::vector<Experiment> host_experiments(CalibrationFixture& fixture, const Costs& /*known*/) {
  std::vector<Experiment> experiments;
  for (const Memory memory : kUnpinnedMemories) {
    for (const Direction direction : kLinkDirections) {
      for (const CurveKey& key : host_configs_to_measure(fixture, direction, memory)) {
        experiments.push_back({key, fixture.sizes(kSmallestStagedBytes), [&fixture, key](std::size_t bytes) {
                                 const std::size_t chunk =
                                     std::clamp(bytes / 16, kMinSlotBytes, kMaxChunkBytes);
                                 return time_warm(fixture, staged_plan(key, bytes, chunk, 1), false);
                               }});
      }
    }
  }
  return experiments;
}

std::vector<Experiment> staging_experiments(CalibrationFixture& fixture, const Costs& known) {
  std::vector<Experiment> experiments;
  for (const Memory memory : kUnpinnedMemories) {
    for (const Direction direction : kLinkDirections) {
      const LinkCosts& link = known.link(direction);
      if (link.chunk[1] == nullptr ||
          (memory != Memory::pageable && link.of(memory).cuda == link.pageable().cuda)) {
        continue;
      }
      for (const HostCopyConfig& host_config : link.of(memory).host_configs) {
        const CurveKey key = key_of(Path::staging, direction, memory, host_config);
        experiments.push_back(
            {.key = key,
             .sizes = staged_sizes(fixture, memory),
             .run =
                 [&, key](std::size_t bytes) {
                   return time_warm(fixture, best_plan(link, key, host_config, bytes), true);
                 },
             .explained =
                 [&, key](std::size_t bytes) {
                   return cost_of(link, host_config, best_plan(link, key, host_config, bytes))
                              .pipeline_seconds -
                          slower_stage_seconds(link, host_config, bytes);
                 },
             .settles = memory == Memory::pageable,
             // Most copies use one of these configurations, and the choice among them turns on a few percent.
             .passes_in_round =
                 memory == Memory::pageable && 3 * host_config.threads > fixture.budget().threads ? 3U : 1U});
      }
    }
  }
  return experiments;
}

std::vector<Experiment> wake_experiments(CalibrationFixture& fixture, const Costs& known) {
  std::vector<Experiment> experiments;
  for (const Direction direction : kLinkDirections) {
    const LinkCosts& link = known.link(direction);
    const std::vector<HostCopyConfig>& host_configs = link.pageable().host_configs;
    const auto host_config = std::find_if(host_configs.rbegin(), host_configs.rend(),
                                          [](const HostCopyConfig& c) { return c.staging != nullptr; });
    if (host_config == host_configs.rend() || host_config->threads == 1) {
      continue;
    }
    const auto plan_of = [&link, &host_config = *host_config, direction](std::size_t bytes) {
      return best_plan(link, key_of(Path::wake, direction, Memory::pageable, host_config), host_config,
                       bytes);
    };
    experiments.push_back({.key = {.path = Path::wake, .direction = direction},
                           .sizes = fixture.sizes(4 * kMinSlotBytes, 64 * kMiB),
                           .run =
                               [&fixture, plan_of](std::size_t bytes) {
                                 const Plan plan = plan_of(bytes);
                                 std::this_thread::sleep_for(kPause);
                                 return fixture.time_plan(
                                     plan, fixture.descriptor(plan.direction, plan.memory, bytes));
                               },
                           .explained =
                               [&link, &host_config = *host_config, plan_of](std::size_t bytes) {
                                 return cost_of(link, host_config, plan_of(bytes)).seconds();
                               }});
  }
  return experiments;
}

}  // namespace xferplan::detail
