// Stages a rectangle with the gaps between the source's rows, so that the source's side is one plain copy.

#include "planner/routes/staged.hpp"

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

const char* declines(const Costs& costs, const Task& task) {
  return direct_competes(task) && packed_bytes(task, Gaps::carried) < kSmallestStagedBytes
             ? "packing so few bytes is as fast"
             : why_not_staged(costs, task, Gaps::carried);
}

std::optional<Estimate> propose(const PlanningData& planning, const Task& task, Losers losers) {
  return propose_staged(planning, task, Route::gaps, losers);
}

}  // namespace

const RouteInfo kGapsRoute{.traits = {.needs_ring = true, .only_for_shapes = true, .gaps = Gaps::carried},
                           .refuses = refuses,
                           .declines = declines,
                           .propose = propose,
                           .predict = predict_staged,
                           .bottleneck = staged_bottleneck};

}  // namespace xferplan::detail
