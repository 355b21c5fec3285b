// Stages through the ring with a kernel that polls for each slice, which spares a CUDA call for each chunk.

#include "planner/routes/polled.hpp"

#include <algorithm>
#include <bit>

#include "planner/cost/staged_load.hpp"
#include "planner/cost/staging_search.hpp"
#include "planner/routes/staged.hpp"

namespace xferplan::detail {
namespace {

/// 256 slices of 64 KiB.
constexpr std::size_t kRingBytes = 16 * kMiB;
/// With less than this, one late thread stalls the kernel, and the curves do not hold.
constexpr std::size_t kSmallestRingBytes = 8 * kMiB;
/// The route saves some tens of microseconds. Beyond this size, that is not worth holding multiprocessors
/// for.
constexpr std::size_t kLargestBytes = 128 * kMiB;
/// A shape's prediction starts from that of one measured shape, so it must gain this much over other routes.
constexpr double kShapeHandicap = 0.04;

const Curve* shape_curve(const LinkCosts& link, const Task& task) {
  return task.form == Form::batch ? link.polled.batch : link.polled.rows;
}

/// What a shape's slower stage takes beyond that of a contiguous copy, with the time to prepare it.
double shape_seconds(const Costs& costs, const Task& task, const StagedLoad& load,
                     const HostCopyConfig& config) {
  const LinkCosts& link = costs.link(task.direction);
  const std::size_t bytes = load.packed().bytes;
  const ShapeOverhead overhead = load.overhead(config);
  const double host = config.host->seconds(bytes);
  const double wire = link.pinned().seconds(bytes) - link.pinned().seconds(1);
  // One block moves each slice, so a shape of few slices leaves the link partly idle.
  const auto blocks = static_cast<double>(divide_up(bytes, kSmallestSliceBytes));
  const double kernel = overhead.link_seconds * std::max(costs.constants.blocks_to_fill_link / blocks, 1.0);
  const double stages = std::max({host + overhead.host_seconds, kernel, wire}) - std::max(host, wire);
  // Wider runs than the measured ones cost less, until slices cut them.
  const std::size_t runs = task.form == Form::batch ? task.batch.pieces() : task.strided.runs();
  const std::size_t width = std::clamp(bytes / runs, kPolledShapeWidth, kSmallestSliceBytes);
  return shape_curve(link, task)->seconds(bytes) * kPolledShapeWidth / static_cast<double>(width) + stages +
         overhead.table_seconds;
}

Estimate estimate_with(const Costs& costs, const Task& task, const StagedLoad& load,
                       const HostCopyConfig& config) {
  const LinkCosts& link = costs.link(task.direction);
  const std::size_t bytes = load.packed().bytes;
  Estimate estimate{polled_plan(task, bytes, config.threads, config.store, costs.budget.share_bytes()),
                    std::max(config.polled->error, load.error())};
  double& seconds = estimate.plan.predicted_seconds;
  seconds = config.polled->seconds(bytes) + (task.is_shaped() ? shape_seconds(costs, task, load, config) : 0);
  if (task.after_idle) {
    seconds += seconds_or_zero(link.polled.wake, bytes);
  }
  estimate.score =
      seconds * (task.is_shaped() ? 1 + kShapeHandicap : 1) * thread_weight(costs, task, config.threads);
  return estimate;
}

/// Empty unless the profile covers the task.
std::optional<StagedLoad> load_of(const Costs& costs, const Task& task) {
  const LinkCosts& link = costs.link(task.direction);
  if (link.polled.best.back() == nullptr || (task.is_shaped() && shape_curve(link, task) == nullptr)) {
    return std::nullopt;
  }
  std::optional<StagedLoad> load = StagedLoad::of(costs, task, Gaps::skipped, Scatter::in_place);
  if (load) {
    load->keep_slices_whole();
  }
  return load;
}

const char* refuses(const Task& task) {
  return task.form == Form::file ? "its kernel would wait for the file" : kStagedRoute.refuses(task);
}

const char* declines(const Costs& costs, const Task& task) {
  if (task.bytes > kLargestBytes) {
    return "a copy engine is as fast for so many bytes, and holds no multiprocessor";
  }
  if (!task.may_poll) {
    return "it needs a prepared context, and a GPU that is not full";
  }
  if (costs.budget.share_bytes() < std::min(round_up(task.bytes, kMinSlotBytes), kSmallestRingBytes)) {
    return "it needs more pinned memory than it may have";
  }
  if (costs.budget.scratch_bytes == 0) {
    return "its kernel needs a few bytes of device memory";
  }
  return why_not_staged(costs, task, Gaps::skipped);
}

std::optional<Estimate> propose(const PlanningData& planning, const Task& task, Losers losers) {
  const Costs& costs = planning.costs;
  const std::optional<StagedLoad> load = load_of(costs, task);
  if (!load) {
    return std::nullopt;
  }
  const LinkCosts& link = costs.link(task.direction);
  if (task.after_idle && link.polled.wake == nullptr) {
    return std::nullopt;
  }
  const HostCopyConfig& usual = *link.polled.best[std::bit_width(load->packed().bytes | 2U)];
  const bool faults = load->packed().memory != Memory::pageable;
  if (!faults && !task.is_shaped() && !task.after_idle) {
    return estimate_with(costs, task, *load, usual);
  }
  const auto suits = [&](const HostCopyConfig& config) {
    // After a pause the ring has left the caches, which only streaming stores do not mind.
    if (task.after_idle || faults) {
      return config.store == Store::streaming;
    }
    // Packing may need more threads than a contiguous copy does.
    return config.threads >= usual.threads && config.store == usual.store;
  };
  Comparison configs(losers);
  for (const HostCopyConfig& config : host_configs_for(costs, load->packed())) {
    if (config.polled != nullptr && suits(config)) {
      configs.offer(estimate_with(costs, task, *load, config));
    }
  }
  return configs.best();
}

/// The measured configuration that is most like the plan's, or null if there is none.
const HostCopyConfig* nearest_config(const Costs& costs, const Task& task, const Plan& plan) {
  const HostCopyConfig* nearest = nullptr;
  for (const HostCopyConfig& config : host_configs_for(costs, StagedLoad(task).packed())) {
    if (config.polled != nullptr && config.store == plan.store && config.threads <= plan.threads) {
      nearest = &config;
    }
  }
  return nearest;
}

double predict(const Costs& costs, const Task& task, const Plan& plan) {
  const std::optional<StagedLoad> load = load_of(costs, task);
  const HostCopyConfig* config = load ? nearest_config(costs, task, plan) : nullptr;
  return config != nullptr ? estimate_with(costs, task, *load, *config).plan.predicted_seconds : 0;
}

std::string bottleneck(const Costs& costs, const Task& task, const Plan& plan) {
  const HostCopyConfig* config = nearest_config(costs, task, plan);
  if (config == nullptr) {
    return kNotCovered;
  }
  if (plan.predicted_seconds < 2 * config->polled->seconds(1)) {
    return "the latency of one launch";
  }
  if (plan.predicted_seconds <
      1.3 * costs.link(task.direction).pinned().seconds(task.bytes) + config->polled->seconds(1)) {
    return "the link";
  }
  return task.after_idle ? "waking the workers" : "the host copy";
}

}  // namespace

const RouteInfo kPolledRoute{
    .traits = {.needs_ring = true, .needs_kernel = true, .polls = true, .can_be_queued = false},
    .refuses = refuses,
    .declines = declines,
    .propose = propose,
    .predict = predict,
    .bottleneck = bottleneck};

Plan polled_plan(const Request& request, std::size_t packed_bytes, unsigned threads, Store store,
                 std::size_t share_bytes) {
  Plan plan = plan_for(request, Route::polled);
  plan.chunk_bytes = std::min(packed_bytes, kMiB);
  plan.slots = static_cast<unsigned>(std::max<std::size_t>(
      std::min(divide_up(packed_bytes, kMiB), std::min(share_bytes, kRingBytes) / kMiB), 1));
  plan.threads = threads;
  plan.store = store;
  plan.scatter = Scatter::in_place;
  return plan;
}

}  // namespace xferplan::detail
