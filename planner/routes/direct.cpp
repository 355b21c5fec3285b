#include "planner/routes/route.hpp"

namespace xferplan::detail {
namespace {

const Curve* curve_for(const Costs& costs, const Request& request) {
  if (request.memory == Memory::managed || request.direction == Direction::host) {
    return nullptr;
  }
  return crosses_link(request.direction) ? costs.link(request.direction).of(request.memory).cuda
                                         : costs.device;
}

const char* refuses(const Request& /*request*/) { return nullptr; }

double predict(const Costs& costs, const Request& request, const Plan& /*plan*/) {
  return request.bytes == 0 ? 0 : seconds_or_zero(curve_for(costs, request), request.bytes);
}

std::optional<Estimate> propose(const Basis& basis, const Request& request) {
  const Curve* curve = curve_for(basis.costs, request);
  Estimate estimate{plan_for(request, Route::direct), curve != nullptr ? curve->error : 0};
  estimate.plan.chunk_bytes = request.bytes;
  estimate.plan.predicted_seconds = predict(basis.costs, request, estimate.plan);
  return estimate;
}

std::string bottleneck(const Costs& costs, const Request& request, const Plan& plan) {
  const Curve* curve = curve_for(costs, request);
  if (curve == nullptr) {
    return "unknown: the profile does not cover this kind of copy";
  }
  if (plan.predicted_seconds < 2 * curve->seconds(1)) {
    return "the latency of one call";
  }
  if (request.direction == Direction::device) {
    return "the GPU's memory";
  }
  return request.memory == Memory::pinned ? "the link" : "the driver's own staging, on one thread";
}

}  // namespace

const RouteInfo kDirectRoute{Route::direct, refuses, propose, predict, bottleneck};

}  // namespace xferplan::detail
