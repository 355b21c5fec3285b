#include "planner/routes/route.hpp"

namespace xferplan::detail {
namespace {

const char* refuses(const Request& request) {
  return crosses_link(request.direction) && is_unpinned(request.memory)
             ? nullptr
             : "it needs unpinned host memory on one side and device memory on the other";
}

double predict(const Costs& costs, const Request& request, const Plan& /*plan*/) {
  const LinkCosts& link = costs.link(request.direction);
  const Curve* pin = link.of(request.memory).pin;
  return pin != nullptr ? pin->seconds(request.bytes) + link.pinned().seconds(request.bytes) : 0;
}

std::optional<Estimate> propose(const Basis& basis, const Request& request) {
  const Curve* pin = basis.costs.link(request.direction).of(request.memory).pin;
  if (!request.allow_register || pin == nullptr || basis.costs.borrowed) {
    return std::nullopt;
  }
  Estimate estimate{plan_for(request, Route::registered), pin->error};
  estimate.plan.chunk_bytes = request.bytes;
  estimate.plan.predicted_seconds = predict(basis.costs, request, estimate.plan);
  return estimate;
}

std::string bottleneck(const Costs& costs, const Request& request, const Plan& plan) {
  const double link_seconds = costs.link(request.direction).pinned().seconds(request.bytes);
  return 2 * link_seconds > plan.predicted_seconds ? "the link" : "pinning and unpinning the pages";
}

}  // namespace

const RouteInfo kRegisteredRoute{Route::registered, refuses, propose, predict, bottleneck};

}  // namespace xferplan::detail
