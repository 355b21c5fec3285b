#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "planner/routes/route.hpp"
#include "planner/cost/staged_load.hpp"
#include "base/size_text.hpp"

namespace xferplan::detail {
namespace {

/// On an unmeasured machine, stage only what outlasts any likely cost of waking threads.
constexpr std::size_t kSmallestBorrowedBytes = 4 * kMiB;
/// A kernel waits when the GPU is full, and scratch memory is the application's: each must gain this much.
constexpr double kScatterHurdle = 0.05;
/// In a larger shape, cached stores pay only if a kernel reads the slots.
constexpr std::size_t kLargestCachedShapeBytes = 256 * kKiB;

Chunking chunking_of(const Plan& plan, const StagedLoad& load) {
  return {std::min(plan.chunk_bytes, load.stream().bytes), plan.slots, plan.streams};
}

StagedCost cost_with(const Costs& costs, const StagedLoad& load, const Crew& crew, const Chunking& chunking) {
  return staged_cost(costs.link(load.stream().direction), crew, load.stream().bytes, chunking,
                     load.burden(crew));
}

double seconds_with(const Costs& costs, const StagedLoad& load, const Crew& crew, const Chunking& chunking) {
  return cost_with(costs, load, crew, chunking).seconds() +
         wake_seconds(costs.link(load.stream().direction), load.stream(), crew);
}

Chunking chunking_for(const Costs& costs, const StagedLoad& load, const ChunkChoice& choice) {
  const std::size_t share = costs.budget.share_bytes();
  return load.is_asynchronous()
             ? cut_for_queuing(load.stream().bytes, choice.chunk_limit, share, load.grain())
             : cut(load.stream().bytes, choice.chunk_limit, choice.streams, share, load.grain());
}

/// `plan` with these settings.
Estimate estimate_with(const Costs& costs, const StagedLoad& load, Plan plan, const Settings& settings) {
  const Request& stream = load.stream();
  const Crew& crew = *settings.crew;
  const Chunking chunking = chunking_for(costs, load, settings.chunks);
  plan.chunk_bytes = chunking.chunk_bytes;
  plan.slots = chunking.slots;
  plan.streams = chunking.streams;
  plan.threads = crew.threads;
  plan.store = crew.store;
  plan.predicted_seconds = seconds_with(costs, load, crew, chunking);
  // A wake-up takes longer after a long sleep than calibration has time to wait for, so it may double.
  const double wake = wake_seconds(costs.link(stream.direction), stream, crew);
  return {plan, std::max(crew.staging->error, load.error()) + wake / plan.predicted_seconds};
}

/// An asynchronous copy has fewer slots than were measured, and makes up for that slack with threads.
const Crew& widest_crew(const Costs& costs, const StagedLoad& load, const Settings& settings) {
  const Chunking chunking =
      cut(load.stream().bytes, settings.chunks.chunk_limit, 1, costs.budget.share_bytes());
  const Crew* best = settings.crew;
  for (const Crew& crew : crews_for(costs, load.stream())) {
    const bool better = crew.threads > best->threads ||
                        (crew.threads == best->threads && seconds_with(costs, load, crew, chunking) <
                                                              seconds_with(costs, load, *best, chunking));
    // Cached stores need the larger ring.
    if (crew.staging != nullptr && crew.store != Store::cached &&
        (better || (best->store == Store::cached && crew.threads == best->threads))) {
      best = &crew;
    }
  }
  return *best;
}

/// A shape's best plan with one scatter. It starts from the settings for a contiguous copy of the stream.
std::optional<Estimate> best_with(const Basis& basis, const Task& task, Route route, Scatter scatter) {
  const Costs& costs = basis.costs;
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, route, scatter);
  std::optional<Settings> settings = load ? basis.memo.best(costs, load->stream()) : std::nullopt;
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
  const unsigned fewest = settings->crew->threads;
  // Streaming many short runs takes a fence for every few.
  const bool cached = task.direction == Direction::up && load->stream().bytes <= kLargestCachedShapeBytes &&
                      (alone || load->has_short_runs());
  const Chunking chunking = chunking_for(costs, *load, settings->chunks);
  double best_seconds = std::numeric_limits<double>::infinity();
  for (const Crew& crew : crews_for(costs, load->stream())) {
    const bool suits = crew.store == Store::cached ? cached || scatter == Scatter::in_place : !cached;
    if ((alone ? crew.threads == 1 : crew.threads >= fewest) && crew.staging != nullptr && suits) {
      const double seconds = cost_with(costs, *load, crew, chunking).hedged_seconds() +
                             wake_seconds(costs.link(task.direction), load->stream(), crew);
      if (clearly_faster(seconds, best_seconds)) {
        settings->crew = &crew;
        best_seconds = seconds;
      }
    }
  }
  return estimate_with(costs, *load, plan, *settings);
}

template <typename Visit>
void for_each_scatter(const Basis& basis, const Task& task, Route route, Visit visit) {
  for (const Scatter scatter : {Scatter::copy_engine, Scatter::in_place, Scatter::scratch}) {
    const bool allowed = scatter == Scatter::copy_engine || !task.copy_engines_only;
    const std::optional<Estimate> estimate = allowed ? best_with(basis, task, route, scatter) : std::nullopt;
    const auto fits = [&](const Plan& plan) {
      return task.may_use_scratch && !task.asynchronous &&
             scratch_bytes(plan) <= basis.costs.budget.scratch_bytes;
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
  const std::size_t stream_bytes = route == Route::gaps ? task.strided.extent(Side::src).bytes : task.bytes;
  // As a block, so few bytes would not be staged, and packing them is as fast or faster.
  if (route == Route::gaps && stream_bytes < smallest) {
    return false;
  }
  const double hopeless = link.pinned().seconds(stream_bytes) + link.pinned().seconds(1);
  return kDirectRoute.predict(costs, task, {}) >
         std::max(hopeless, costs.borrowed ? link.pinned().seconds(smallest) : 0);
}

/// The measured crew that is most like the plan's.
const Crew* nearest_crew(const Costs& costs, const Request& stream, const Plan& plan) {
  const Crew* nearest = nullptr;
  for (const Crew& crew : crews_for(costs, stream)) {
    if (crew.store == plan.store && crew.threads <= plan.threads) {
      nearest = &crew;
    }
  }
  return costs.link(stream.direction).chunk[1] != nullptr ? nearest : nullptr;
}

const char* refuses(const Task& task) {
  return crosses_link(task.direction) && task.memory != Memory::managed
             ? nullptr
             : "it needs host memory on one side and device memory on the other";
}

std::optional<Estimate> propose(const Basis& basis, const Task& task) {
  return propose_through_ring(basis, task, Route::staged);
}

double predict(const Costs& costs, const Task& task, const Plan& plan) {
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, plan.route, plan.scatter);
  const Crew* crew = load ? nearest_crew(costs, load->stream(), plan) : nullptr;
  return crew != nullptr ? seconds_with(costs, *load, *crew, chunking_of(plan, *load)) : 0;
}

std::string bottleneck(const Costs& costs, const Task& task, const Plan& plan) {
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, plan.route, plan.scatter);
  const Crew* crew = load ? nearest_crew(costs, load->stream(), plan) : nullptr;
  if (crew == nullptr) {
    return kNotCovered;
  }
  const StagedCost cost = cost_with(costs, *load, *crew, chunking_of(plan, *load));
  const char* host_stage = load->stream().memory == Memory::pageable ? "the host copy" : "page faults";
  return fmt::format("{} (host {}, link {}, overlapped {}, and {} that they cost each other)",
                     cost.host_seconds > cost.link_seconds ? host_stage : "the link",
                     format_seconds(cost.host_seconds), format_seconds(cost.link_seconds),
                     format_seconds(cost.pipeline_seconds),
                     format_seconds(std::max(cost.staging_seconds, 0.0)));
}

}  // namespace

const RouteInfo kStagedRoute{Route::staged, refuses, propose, predict, bottleneck};

[[gnu::flatten]] std::optional<Estimate> propose_through_ring(const Basis& basis, const Task& task,
                                                              Route route) {
  if (!task.may_use_ring || !is_worth_planning(basis.costs, task, route)) {
    return std::nullopt;
  }
  if (task.form == Form::contiguous) {
    const StagedLoad load(task);
    std::optional<Settings> settings = basis.memo.best(basis.costs, load.stream());
    if (!settings) {
      return std::nullopt;
    }
    if (task.asynchronous && task.bytes > basis.costs.budget.share_bytes()) {
      settings->crew = &widest_crew(basis.costs, load, *settings);
    }
    return estimate_with(basis.costs, load, plan_for(task, route), *settings);
  }
  std::optional<Estimate> best;
  for_each_scatter(basis, task, route, [&](const Estimate& rival) {
    if (!best || rival.plan.predicted_seconds * (1 + kScatterHurdle) < best->plan.predicted_seconds) {
      best = rival;
    }
  });
  return best;
}

std::vector<Estimate> ring_candidates(const Basis& basis, const Task& task, Route route) {
  std::vector<Estimate> candidates;
  if (task.form != Form::contiguous) {
    for_each_scatter(basis, task, route, [&](const Estimate& estimate) { candidates.push_back(estimate); });
  } else if (const auto load = StagedLoad::of(basis.costs, task, route, Scatter::copy_engine)) {
    for (const Settings& settings : settings_by_crew(basis.costs, rounded(task))) {
      candidates.push_back(estimate_with(basis.costs, *load, plan_for(task, route), settings));
    }
  }
  return candidates;
}

Plan with_best_crew(const Costs& costs, const Task& task, Plan plan) {
  const std::optional<StagedLoad> load = StagedLoad::of(costs, task, plan.route, plan.scatter);
  if (!load || costs.link(task.direction).chunk[1] == nullptr) {
    return plan;
  }
  const unsigned threads = plan.threads;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (const Crew& crew : crews_for(costs, load->stream())) {
    const double seconds = seconds_with(costs, *load, crew, chunking_of(plan, *load));
    if (crew.threads <= threads && clearly_faster(seconds, best_seconds)) {
      plan.threads = crew.threads;
      plan.store = crew.store;
      best_seconds = seconds;
    }
  }
  return plan;
}

}  // namespace xferplan::detail
