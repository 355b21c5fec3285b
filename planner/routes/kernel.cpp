#include <algorithm>

#include "planner/routes/route.hpp"
#include "planner/shape/packing.hpp"

namespace xferplan::detail {
namespace {

const char* refuses(const Task& task) {
  const bool reachable = crosses_link(task.direction)
                             ? task.memory == Memory::pinned
                             : task.direction == Direction::device && task.memory != Memory::managed;
  return reachable ? nullptr : "it needs device memory on one side, and pinned or device memory on the other";
}

std::optional<Cost> cost_of(const Costs& costs, const Task& task) {
  const ShapeCosts& shapes = costs.shapes(task.direction);
  std::optional<Cost> cost = Cost{};
  if (task.form == Form::batch) {
    cost = shapes.batch_kernel.cost(task.batch, Mover::kernel);
  } else if (task.form == Form::strided) {
    const Side host = host_side_of(task.direction);
    const Strided ordered = ordered_by(task.strided, host);
    Runs runs = Runs::of(ordered, host, Mover::kernel);
    if (task.direction == Direction::device) {
      runs.pitch = std::max(runs.pitch, ordered.pitch(other(host)));
    }
    cost = shapes.kernel.cost(runs);
  }
  if (!cost || shapes.mapped == nullptr) {
    return std::nullopt;
  }
  // Each thread of a batch's upload waits for the link in turn for its table, its cells and their ragged
  // ends.
  constexpr double kBatchUploadCalls = 4;
  const bool reads_in_turn = task.form == Form::batch && task.direction == Direction::up;
  const double waits = reads_in_turn ? kBatchUploadCalls * costs.link(Direction::up).call_seconds() : 0;
  return Cost{waits + std::max(shapes.mapped->seconds(task.bytes), shapes.mapped->seconds(1) + cost->seconds),
              std::max(cost->error, shapes.mapped->error)};
}

std::optional<Estimate> propose(const PlanningData& planning, const Task& task) {
  // On one block the copy engine is as fast, and waits for no multiprocessor. A batch's table lies in the
  // ring.
  const bool allowed = !task.copy_engines_only && task.form != Form::contiguous &&
                       (task.form != Form::batch ||
                        (task.may_use_ring && planning.costs.budget.share_bytes() > kMinSlotBytes));
  const std::optional<Cost> cost = allowed ? cost_of(planning.costs, task) : std::nullopt;
  if (!cost) {
    return std::nullopt;
  }
  Estimate estimate{plan_for(task, Route::kernel), cost->error};
  estimate.plan.chunk_bytes = task.bytes;
  estimate.plan.predicted_seconds = cost->seconds;
  return estimate;
}

double predict(const Costs& costs, const Task& task, const Plan& /*plan*/) {
  return cost_of(costs, task).value_or(Cost{}).seconds;
}

std::string bottleneck(const Costs& costs, const Task& task, const Plan& plan) {
  const Curve* mapped = costs.shapes(task.direction).mapped;
  if (plan.predicted_seconds < 2 * seconds_or_zero(mapped, 1)) {
    return "the latency of one launch";
  }
  const char* medium = task.direction == Direction::device ? "the GPU's memory" : "the link";
  return plan.predicted_seconds < 2 * seconds_or_zero(mapped, task.bytes)
             ? medium
             : std::string("small accesses to ") + medium;
}

}  // namespace

const RouteInfo kKernelRoute{Route::kernel, refuses, propose, predict, bottleneck};

}  // namespace xferplan::detail
