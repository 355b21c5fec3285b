#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <xferplan/plan.hpp>

#include "planner/cost/costs.hpp"
#include "planner/cost/staging_search.hpp"
#include "planner/shape/task.hpp"

namespace xferplan::detail {

/// A plan, and how wrong its prediction may be, as a fraction.
struct Estimate {
  Plan plan;
  double error = 0;
};

/// What routes plan from.
struct PlanningData {
  Costs costs;
  SettingsMemo memo{};
};

/// One way to move bytes. It describes and costs; the engine executes.
struct RouteInfo {
  Route route;
  /// Why it cannot move such a task's bytes at all, or null if it can.
  const char* (*refuses)(const Task&);
  /// Its best settings. Empty if the budget, the task or the profile rules it out.
  std::optional<Estimate> (*propose)(const PlanningData&, const Task&);
  /// The time of the given settings, or 0 if the profile does not cover them.
  double (*predict)(const Costs&, const Task&, const Plan&);
  std::string (*bottleneck)(const Costs&, const Task&, const Plan&);
};

extern const RouteInfo kDirectRoute;
extern const RouteInfo kStagedRoute;
extern const RouteInfo kRegisteredRoute;
extern const RouteInfo kKernelRoute;
extern const RouteInfo kGapsRoute;

/// In the order of Route.
inline constexpr std::array kRoutes{&kDirectRoute, &kStagedRoute, &kRegisteredRoute, &kKernelRoute,
                                    &kGapsRoute};

inline constexpr const char* kNotCovered = "unknown: the profile does not cover this kind of copy";

constexpr bool uses_ring(Route route) { return route == Route::staged || route == Route::gaps; }

constexpr bool uses_kernels(const Plan& plan) {
  return plan.route == Route::kernel || (uses_ring(plan.route) && plan.scatter != Scatter::copy_engine);
}

/// For Scatter::scratch: a chunk for each stream.
constexpr std::size_t scratch_bytes(const Plan& plan) {
  return plan.streams * round_up(plan.chunk_bytes, kMinSlotBytes);
}

constexpr bool must_stage(const Task& task) {
  return task.asynchronous && crosses_link(task.direction) && is_unpinned(task.memory);
}

// For the routes that use the ring.

[[nodiscard]] std::optional<Estimate> propose_through_ring(const PlanningData& planning, const Task& task,
                                                           Route route);
/// The plans that the search compares: every host_config's for a contiguous copy, every scatter's for a
/// shape.
[[nodiscard]] std::vector<Estimate> ring_candidates(const PlanningData& planning, const Task& task,
                                                    Route route);
/// The plan with the threads and stores that best suit its chunks and slots, and no more threads than it has.
[[nodiscard]] Plan with_best_host_config(const Costs& costs, const Task& task, Plan plan);

inline Plan plan_for(const Request& request, Route route) {
  return {.bytes = request.bytes, .direction = request.direction, .memory = request.memory, .route = route};
}

}  // namespace xferplan::detail
