#include "planner/routes/route.hpp"

namespace xferplan::detail {
namespace {

const char* refuses(const Task& task) {
  return crosses_link(task.direction) && is_unpinned(task.memory) && task.form == Form::contiguous
             ? nullptr
             : "it needs contiguous, unpinned host memory on one side and device memory on the other";
}

double predict(const Costs& costs, const Task& task, const Plan& /*plan*/) {
  const LinkCosts& link = costs.link(task.direction);
  const Curve* pin = link.of(task.memory).pin;
  return pin != nullptr ? pin->seconds(task.bytes) + link.pinned().seconds(task.bytes) : 0;
}

std::optional<Estimate> propose(const PlanningData& planning, const Task& task, Losers /*losers*/) {
  const Curve* pin = planning.costs.link(task.direction).of(task.memory).pin;
  if (pin == nullptr) {
    return std::nullopt;
  }
  return Estimate{plan_for(task, Route::registered, predict(planning.costs, task, {})), pin->error};
}

std::string bottleneck(const Costs& costs, const Task& task, const Plan& plan) {
  const double link_seconds = costs.link(task.direction).pinned().seconds(task.bytes);
  return 2 * link_seconds > plan.predicted_seconds ? "the link" : "pinning and unpinning the pages";
}

}  // namespace

const RouteInfo kRegisteredRoute{.traits = {.pins_callers_memory = true, .can_be_queued = false},
                                 .refuses = refuses,
                                 .propose = propose,
                                 .predict = predict,
                                 .bottleneck = bottleneck};

}  // namespace xferplan::detail
