#include "planner/routes/route.hpp"
#include "planner/shape/packing.hpp"

namespace xferplan::detail {
namespace {

const char* refuses(const Task& task) {
  if (const char* reason = kStagedRoute.refuses(task)) {
    return reason;
  }
  return task.form == Form::strided && has_readable_gaps(task.strided)
             ? nullptr
             : "it needs a rectangle with gaps of less than 4 KiB between the source's rows";
}

std::optional<Estimate> propose(const PlanningData& planning, const Task& task) {
  return propose_through_ring(planning, task, Route::gaps);
}

double predict(const Costs& costs, const Task& task, const Plan& plan) {
  return kStagedRoute.predict(costs, task, plan);
}

std::string bottleneck(const Costs& costs, const Task& task, const Plan& plan) {
  return kStagedRoute.bottleneck(costs, task, plan);
}

}  // namespace

const RouteInfo kGapsRoute{Route::gaps, refuses, propose, predict, bottleneck};

}  // namespace xferplan::detail
