#include "planner/routes/route.hpp"

namespace xferplan::detail {
namespace {

const char* refuses(const Task& task) {
  return crosses_link(task.direction) && is_unpinned(task.memory) && task.form == Form::contiguous
             ? nullptr
             : "it needs one block of unpinned host memory on one side and device memory on the other";
}

double predict(const Costs& costs, const Task& task, const Plan& /*plan*/) {
  const LinkCosts& link = costs.link(task.direction);
  const Curve* pin = link.of(task.memory).pin;
  return pin != nullptr ? pin->seconds(task.bytes) + link.pinned().seconds(task.bytes) : 0;
}

std::optional<Estimate> propose(const PlanningData& planning, const Task& task) {
  const Curve* pin = planning.costs.link(task.direction).of(task.memory).pin;
  if (!task.allow_register || pin == nullptr || planning.costs.borrowed) {
    return std::nullopt;
  }
  Estimate estimate{plan_for(task, Route::registered), pin->error};
  estimate.plan.chunk_bytes = task.bytes;
  estimate.plan.predicted_seconds = predict(planning.costs, task, estimate.plan);
  return estimate;
}

std::string bottleneck(const Costs& costs, const Task& task, const Plan& plan) {
  const double link_seconds = costs.link(task.direction).pinned().seconds(task.bytes);
  return 2 * link_seconds > plan.predicted_seconds ? "the link" : "pinning and unpinning the pages";
}

}  // namespace

const RouteInfo kRegisteredRoute{Route::registered, refuses, propose, predict, bottleneck};

}  // namespace xferplan::detail
