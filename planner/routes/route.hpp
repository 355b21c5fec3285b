#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <xferplan/plan.hpp>
#include <xferplan/request.hpp>

#include "planner/costs.hpp"

namespace xferplan::detail {

/// A plan, and how wrong its prediction may be, as a fraction.
struct Estimate {
  Plan plan;
  double error = 0;
};

/// The staged route's best settings by class of request, filled as classes are met. A search takes
/// microseconds; racing threads store the same answer.
struct SettingsMemo {
  /// Four to an octave, up to the size past which nothing changes.
  static constexpr std::size_t kSizeClasses = std::size_t{4} * 33;
  /// By idleness, direction, memory and size class. 0 until searched.
  std::array<std::atomic<std::uint32_t>, kMeasuredMemories * kSizeClasses * 2 * 2> entries{};
};

/// What routes plan from.
struct Basis {
  Costs costs;
  mutable SettingsMemo memo{};
};

/// One way to move bytes. It describes and costs; the engine executes.
struct RouteInfo {
  Route route;
  /// Why it cannot move such a request's bytes at all, or null if it can.
  const char* (*refuses)(const Request&);
  /// Its best settings. Empty if the budget, the request or the profile rules it out.
  std::optional<Estimate> (*propose)(const Basis&, const Request&);
  /// The time of the given settings, or 0 if the profile does not cover them.
  double (*predict)(const Costs&, const Request&, const Plan&);
  std::string (*bottleneck)(const Costs&, const Request&, const Plan&);
};

extern const RouteInfo kDirectRoute;
extern const RouteInfo kStagedRoute;
extern const RouteInfo kRegisteredRoute;

/// In the order of Route.
inline constexpr std::array kRoutes{&kDirectRoute, &kStagedRoute, &kRegisteredRoute};

/// The best staged plan of every crew, as the search saw them.
[[nodiscard]] std::vector<Estimate> staged_candidates(const Costs& costs, const Request& request);

/// The plan with the threads and stores that best suit its chunks and slots, and no more threads than it has.
[[nodiscard]] Plan with_best_crew(const Costs& costs, const Request& request, Plan plan);

inline Plan plan_for(const Request& request, Route route) {
  return {.bytes = request.bytes, .direction = request.direction, .memory = request.memory, .route = route};
}

}  // namespace xferplan::detail
