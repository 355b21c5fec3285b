#include <algorithm>
#include <bit>
#include <thread>

#include "calibrate/experiments.hpp"
#include "planner/cost/staging_model.hpp"

namespace xferplan::detail {
namespace {

/// Long enough for the workers to stop spinning, and for their cores to fall idle.
constexpr auto kPause = 6 * kLinger;

/// Nobody uploads much that was never written, and few download into a mapped file.
bool is_rare(Direction direction, Memory memory) {
  return memory == (direction == Direction::up ? Memory::untouched : Memory::file_mapped);
}

/// Demoting costs the host time to spare the link's, which pays only once the host can keep up with the link.
bool may_gain_by_demoting(Memory memory, unsigned threads) {
  constexpr unsigned kFewestThreads = 4;
  return can_demote() && memory != Memory::untouched && threads >= kFewestThreads;
}

std::vector<CurveKey> crews_to_measure(const Rig& rig, Direction direction, Memory memory) {
  const bool rare = is_rare(direction, memory);
  std::vector<CurveKey> keys;
  // Streaming stores first, since they are never far from the best, and time may run out.
  for (const Store store : {Store::streaming, Store::cached, Store::demoting}) {
    const bool wanted =
        store == Store::streaming || (!rare && (memory == Memory::pageable || !rig.is_quick()));
    for (const unsigned threads : thread_counts(rig.budget().threads, !rare && !rig.is_quick())) {
      if (wanted && (store != Store::demoting || may_gain_by_demoting(memory, threads))) {
        keys.push_back({Path::host, direction, memory, store, threads});
      }
    }
  }
  return keys;
}

double time_warm(Rig& rig, const Plan& plan, bool with_link) {
  const ContiguousCargo cargo = rig.cargo(plan.direction, plan.memory, plan.bytes);
  rig.warm_up(plan);
  return with_link ? rig.time_plan(plan, cargo) : rig.time_host_stage(plan, cargo);
}

std::vector<std::size_t> staged_sizes(const Rig& rig, Memory memory) {
  std::vector<std::size_t> sizes = rig.ladder(kSmallestStagedBytes);
  if (memory == Memory::pageable && sizes.back() > kFullShareBytes) {
    // Whole laps of the ring flatter a crew: most copies start on slots that the last has just left in cache.
    const auto laps = std::ranges::lower_bound(sizes, kFullShareBytes);
    std::for_each(laps, sizes.end() - 1, [](std::size_t& bytes) { bytes += bytes / 4; });
    // Near here the ring outgrows the cores' caches, and some crews become twice as fast.
    sizes.insert(laps, kFullShareBytes * 3 / 4);
  }
  return sizes;
}

CurveKey key_of(Path path, Direction direction, Memory memory, const Crew& crew) {
  return {path, direction, memory, crew.store, crew.threads};
}

/// The crew's copy, cut up as the planner would.
Plan best_plan(const LinkCosts& link, const CurveKey& key, const Crew& crew, std::size_t bytes) {
  const ChunkChoice choice =
      best_chunks(link, crew, bytes, kFullShareBytes).value_or(ChunkChoice{.chunk_limit = kMiB});
  return staged_plan(key, bytes, choice.chunk_limit, choice.streams);
}

StagedCost cost_of(const LinkCosts& link, const Crew& crew, const Plan& plan) {
  return staged_cost(link, crew, plan.bytes, {plan.chunk_bytes, plan.slots, plan.streams});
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

std::vector<Experiment> host_experiments(Rig& rig, const Costs& /*known*/) {
  std::vector<Experiment> experiments;
  for (const Memory memory : kUnpinnedMemories) {
    for (const Direction direction : kLinkDirections) {
      for (const CurveKey& key : crews_to_measure(rig, direction, memory)) {
        experiments.push_back({key, rig.ladder(kSmallestStagedBytes), [&rig, key](std::size_t bytes) {
                                 const std::size_t chunk =
                                     std::clamp(bytes / 16, kMinSlotBytes, kMaxChunkBytes);
                                 return time_warm(rig, staged_plan(key, bytes, chunk, 1), false);
                               }});
      }
    }
  }
  return experiments;
}

std::vector<Experiment> staging_experiments(Rig& rig, const Costs& known) {
  std::vector<Experiment> experiments;
  for (const Memory memory : kUnpinnedMemories) {
    for (const Direction direction : kLinkDirections) {
      const LinkCosts& link = known.link(direction);
      if (link.chunk[1] == nullptr ||
          (memory != Memory::pageable && link.of(memory).cuda == link.pageable().cuda)) {
        continue;
      }
      for (const Crew& crew : link.of(memory).crews) {
        const CurveKey key = key_of(Path::staging, direction, memory, crew);
        experiments.push_back(
            {.key = key,
             .sizes = staged_sizes(rig, memory),
             .run =
                 [&, key](std::size_t bytes) {
                   return time_warm(rig, best_plan(link, key, crew, bytes), true);
                 },
             .explained =
                 [&, key](std::size_t bytes) {
                   return cost_of(link, crew, best_plan(link, key, crew, bytes)).pipeline_seconds -
                          slower_stage_seconds(link, crew, bytes);
                 },
             .settles = memory == Memory::pageable,
             // Most copies take one of these, and the choice among them turns on a few percent.
             .passes_in_round =
                 memory == Memory::pageable && 3 * crew.threads > rig.budget().threads ? 3U : 1U});
      }
    }
  }
  return experiments;
}

std::vector<Experiment> wake_experiments(Rig& rig, const Costs& known) {
  std::vector<Experiment> experiments;
  for (const Direction direction : kLinkDirections) {
    const LinkCosts& link = known.link(direction);
    const std::vector<Crew>& crews = link.pageable().crews;
    const auto crew =
        std::find_if(crews.rbegin(), crews.rend(), [](const Crew& c) { return c.staging != nullptr; });
    if (crew == crews.rend() || crew->threads == 1) {
      continue;
    }
    const auto plan_of = [&link, &crew = *crew, direction](std::size_t bytes) {
      return best_plan(link, key_of(Path::wake, direction, Memory::pageable, crew), crew, bytes);
    };
    experiments.push_back(
        {.key = {.path = Path::wake, .direction = direction},
         .sizes = rig.ladder(4 * kMinSlotBytes, 64 * kMiB),
         .run =
             [&rig, plan_of](std::size_t bytes) {
               const Plan plan = plan_of(bytes);
               std::this_thread::sleep_for(kPause);
               return rig.time_plan(plan, rig.cargo(plan.direction, plan.memory, bytes));
             },
         .explained = [&link, &crew = *crew, plan_of](
                          std::size_t bytes) { return cost_of(link, crew, plan_of(bytes)).seconds(); }});
  }
  return experiments;
}

}  // namespace xferplan::detail
