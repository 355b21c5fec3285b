#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/size_text.hpp"
#include "planner/cost/staged_load.hpp"
#include "planner/routes/route.hpp"

namespace xferplan::detail {
namespace {

/// On an unmeasured machine, stage only what outlasts any likely cost of waking threads.
constexpr std::size_t kSmallestBorrowedBytes = 4 * kMiB;
/// A kernel waits when the GPU is full, and scratch memory is the application's: each must gain this much.
constexpr double kScatterHurdle = 0.05;
/// In a larger shape, cached stores pay only if a kernel reads the slots.
constexpr std::size_t kLargestCachedShapeBytes = 256 * kKiB;

Chunking chunking_of(const Plan& plan, const StagedLoad& load) {
  return {std::min(plan.chunk_bytes, load.packed().bytes), plan.slots, plan.streams};
}

StagedCost cost_with(const Costs& costs, const StagedLoad& load, const HostCopyConfig& host_config,
                     const Chunking& chunking) {
  return staged_cost(costs.link(load.packed().direction), host_config, load.packed().bytes, chunking,
                     load.overhead(host_config));
}

double seconds_with(const Costs& costs, const StagedLoad& load, const HostCopyConfig& host_config,
                    const Chunking& chunking) {
  return cost_with(costs, load, host_config, chunking).seconds() +
         wake_seconds(costs.link(load.packed().direction), load.packed(), host_config);
}

Chunking chunking_for(const Costs& costs, const StagedLoad& load, const ChunkChoice& choice) {
  const std::size_t share = costs.budget.share_bytes();
  return load.is_asynchronous()
             ? cut_for_queuing(load.packed().bytes, choice.chunk_limit, share, load.grain())
             : cut(load.packed().bytes, choice.chunk_limit, choice.streams, share, load.grain());
}

/// `plan` with these settings.
Estimate estimate_with(const Costs& costs, const StagedLoad& load, Plan plan, const Settings& settings) {
  const Request& packed = load.packed();
  const HostCopyConfig& host_config = *settings.host_config;
  const Chunking chunking = chunking_for(costs, load, settings.chunks);
  plan.chunk_bytes = chunking.chunk_bytes;
  plan.slots = chunking.slots;
  plan.streams = chunking.streams;
  plan.threads = host_config.threads;
  plan.store = host_config.store;
  plan.predicted_seconds = seconds_with(costs, load, host_config, chunking);
  // A wake-up takes longer after a long sleep than calibration has time to wait for, so it may double.
  const double wake = wake_seconds(costs.link(packed.direction), packed, host_config);
  return {plan, std::max(host_config.staging->error, load.error()) + wake / plan.predicted_seconds};
}

/// An asynchronous copy has fewer slots than were measured, and makes up for that slack with threads.
const HostCopyConfig& widest_host_config(const Costs& costs, const StagedLoad& load,
                                         const Settings& settings) {
  const Chunking chunking =
      cut(load.packed().bytes, settings.chunks.chunk_limit, 1, costs.budget.share_bytes());
  const HostCopyConfig* best = settings.host_config;
  for (const HostCopyConfig& host_config : host_configs_for(costs, load.packed())) {
    const bool better =
        host_config.threads > best->threads ||
        (host_config.threads == best->threads &&
         seconds_with(costs, load, host_config, chunking) < seconds_with(costs, load, *best, chunking));
    // Cached stores need the larger ring.
    if (host_config.staging != nullptr && host_config.store != Store::cached &&
        (better || (best->store == Store::cached && host_config.threads == best->threads))) {
      best = &host_config;
    }
  }
  return *best;
}

/// A shape's best plan with one scatter. It starts from the settings for a contiguous copy of the stream.
std::optional<Estimate> best_with(const PlanningData& planning, const Task& task, Route route,
                                  Scatter scatter) {
  const Costs& costs = planning.costs;
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, route, scatter);
  std::optional<Settings> settings = load ? planning.memo.best(costs, load->packed()) : std::nullopt;
  if (!settings) {
    return std::nullopt;
  }
  Plan plan = plan_for(task, route);
  plan.scatter = scatter;

  // A second stream hides a kernel's launch, and its run after the chunk has arrived.
  if (scatter != Scatter::copy_engine) {
    settings->chunks.streams = std::max(settings->chunks.streams, 2U);
  }
  // Packing may need more threads than a block, never fewer. But a lone piece is not worth handing over.
  const bool alone = load->pieces() == 1;
  const unsigned fewest = settings->host_config->threads;
  // Streaming many short runs takes a fence for every few.
  const bool cached = task.direction == Direction::up && load->packed().bytes <= kLargestCachedShapeBytes &&
                      (alone || load->has_short_runs());
  const Chunking chunking = chunking_for(costs, *load, settings->chunks);
  double best_seconds = std::numeric_limits<double>::infinity();
  for (const HostCopyConfig& host_config : host_configs_for(costs, load->packed())) {
    const bool suits = host_config.store == Store::cached ? cached || scatter == Scatter::in_place : !cached;
    if ((alone ? host_config.threads == 1 : host_config.threads >= fewest) &&
        host_config.staging != nullptr && suits) {
      const double seconds = cost_with(costs, *load, host_config, chunking).hedged_seconds() +
                             wake_seconds(costs.link(task.direction), load->packed(), host_config);
      if (clearly_faster(seconds, best_seconds)) {
        settings->host_config = &host_config;
        best_seconds = seconds;
      }
    }
  }
  return estimate_with(costs, *load, plan, *settings);
}

template <typename Visit>
void for_each_scatter(const PlanningData& planning, const Task& task, Route route, Visit visit) {
  for (const Scatter scatter : {Scatter::copy_engine, Scatter::in_place, Scatter::scratch}) {
    const bool allowed = scatter == Scatter::copy_engine || !task.copy_engines_only;
    const std::optional<Estimate> estimate =
        allowed ? best_with(planning, task, route, scatter) : std::nullopt;
    const auto fits = [&](const Plan& plan) {
      return task.may_use_scratch && !task.asynchronous &&
             scratch_bytes(plan) <= planning.costs.budget.scratch_bytes;
    };
    if (estimate && (scatter != Scatter::scratch || fits(estimate->plan))) {
      visit(*estimate);
    }
  }
}

bool is_worth_planning(const Costs& costs, const Task& task, Route route) {
  const std::size_t smallest = costs.borrowed ? kSmallestBorrowedBytes : kSmallestStagedBytes;
  if (must_stage(task)) {
    return true;
  }
  if (task.form == Form::contiguous) {
    return task.memory != Memory::pinned && task.bytes >= smallest;
  }
  // A first plan takes microseconds, which a shape that CUDA copies about as fast as a block cannot repay.
  const LinkCosts& link = costs.link(task.direction);
  const std::size_t packed_bytes = route == Route::gaps ? task.strided.extent(Side::src).bytes : task.bytes;
  // As a block, so few bytes would not be staged, and packing them is as fast or faster.
  if (route == Route::gaps && packed_bytes < smallest) {
    return false;
  }
  const double hopeless = link.pinned().seconds(packed_bytes) + link.pinned().seconds(1);
  return kDirectRoute.predict(costs, task, {}) >
         std::max(hopeless, costs.borrowed ? link.pinned().seconds(smallest) : 0);
}

/// The measured host_config that is most like the plan's.
const HostCopyConfig* nearest_host_config(const Costs& costs, const Request& packed, const Plan& plan) {
  const HostCopyConfig* nearest = nullptr;
  for (const HostCopyConfig& host_config : host_configs_for(costs, packed)) {
    if (host_config.store == plan.store && host_config.threads <= plan.threads) {
      nearest = &host_config;
    }
  }
  return costs.link(packed.direction).chunk[1] != nullptr ? nearest : nullptr;
}

const char* refuses(const Task& task) {
  return crosses_link(task.direction) && task.memory != Memory::managed
             ? nullptr
             : "it needs host memory on one side and device memory on the other";
}

std::optional<Estimate> propose(const PlanningData& planning, const Task& task) {
  return propose_through_ring(planning, task, Route::staged);
}

double predict(const Costs& costs, const Task& task, const Plan& plan) {
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, plan.route, plan.scatter);
  const HostCopyConfig* host_config = load ? nearest_host_config(costs, load->packed(), plan) : nullptr;
  return host_config != nullptr ? seconds_with(costs, *load, *host_config, chunking_of(plan, *load)) : 0;
}

std::string bottleneck(const Costs& costs, const Task& task, const Plan& plan) {
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, plan.route, plan.scatter);
  const HostCopyConfig* host_config = load ? nearest_host_config(costs, load->packed(), plan) : nullptr;
  if (host_config == nullptr) {
    return kNotCovered;
  }
  const StagedCost cost = cost_with(costs, *load, *host_config, chunking_of(plan, *load));
  const char* host_stage = load->packed().memory == Memory::pageable ? "the host copy" : "page faults";
  return fmt::format("{} (host {}, link {}, overlapped {}, and {} that they cost each other)",
                     cost.host_seconds > cost.link_seconds ? host_stage : "the link",
                     format_seconds(cost.host_seconds), format_seconds(cost.link_seconds),
                     format_seconds(cost.pipeline_seconds),
                     format_seconds(std::max(cost.staging_seconds, 0.0)));
}

}  // namespace

const RouteInfo kStagedRoute{Route::staged, refuses, propose, predict, bottleneck};

[[gnu::flatten]] std::optional<Estimate> propose_through_ring(const PlanningData& planning, const Task& task,
                                                              Route route) {
  if (!task.may_use_ring || !is_worth_planning(planning.costs, task, route)) {
    return std::nullopt;
  }
  if (task.form == Form::contiguous) {
    const StagedLoad load(task);
    std::optional<Settings> settings = planning.memo.best(planning.costs, load.packed());
    if (!settings) {
      return std::nullopt;
    }
    if (task.asynchronous && task.bytes > planning.costs.budget.share_bytes()) {
      settings->host_config = &widest_host_config(planning.costs, load, *settings);
    }
    return estimate_with(planning.costs, load, plan_for(task, route), *settings);
  }
  std::optional<Estimate> best;
  for_each_scatter(planning, task, route, [&](const Estimate& rival) {
    if (!best || rival.plan.predicted_seconds * (1 + kScatterHurdle) < best->plan.predicted_seconds) {
      best = rival;
    }
  });
  return best;
}

std::vector<Estimate> ring_candidates(const PlanningData& planning, const Task& task, Route route) {
  std::vector<Estimate> candidates;
  if (task.form != Form::contiguous) {
    for_each_scatter(planning, task, route,
                     [&](const Estimate& estimate) { candidates.push_back(estimate); });
  } else if (const auto load = StagedLoad::of(planning.costs, task, route, Scatter::copy_engine)) {
    for (const Settings& settings : settings_by_host_config(planning.costs, rounded(task))) {
      candidates.push_back(estimate_with(planning.costs, *load, plan_for(task, route), settings));
    }
  }
  return candidates;
}

Plan with_best_host_config(const Costs& costs, const Task& task, Plan plan) {
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, plan.route, plan.scatter);
  if (!load || costs.link(task.direction).chunk[1] == nullptr) {
    return plan;
  }
  const unsigned threads = plan.threads;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (const HostCopyConfig& host_config : host_configs_for(costs, load->packed())) {
    const double seconds = seconds_with(costs, *load, host_config, chunking_of(plan, *load));
    if (host_config.threads <= threads && clearly_faster(seconds, best_seconds)) {
      plan.threads = host_config.threads;
      plan.store = host_config.store;
      best_seconds = seconds;
    }
  }
  return plan;
}

}  // namespace xferplan::detail
