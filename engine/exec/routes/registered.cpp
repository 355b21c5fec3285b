#include "engine/device/pinning.hpp"
#include "engine/exec/routes/route_executor.hpp"

namespace xferplan::detail {
namespace {

std::optional<Shortage> acquire(CopyCall& call, const Plan& plan, Grant& grant) {
  call.await_turn();
  Driver& driver = call.driver();
  const std::span<std::byte> host = call.descriptor->host_range();
  try {
    const DeviceScope scope(driver, call.engine->device());
    pin_as_allowed(driver, host.data(), host.size(), plan.direction == Direction::up);
  } catch (const Error&) {
    return Shortage{Resource::registration, Fallback::pinned_memory};
  }
  grant.registration.reset(host.data(), [&driver](const void* memory) { driver.unpin(memory); });
  return std::nullopt;
}

std::optional<Shortage> execute(CopyCall& call, const Plan& /*plan*/, Grant& grant) {
  const RangeScope range(call.driver(), "registered");
  queue_to_the_end(call.driver(), call.stream, [&] { call.descriptor->queue_directly(call.stream); });
  grant.registration.reset();  // Here, since its wait for the GPU is part of this route's time.
  return std::nullopt;
}

}  // namespace

const RouteExecutor kRegisteredExecutor{acquire, execute};

}  // namespace xferplan::detail
