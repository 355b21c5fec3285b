#include "engine/exec/routes/route_executor.hpp"

namespace xferplan::detail {
namespace {

std::optional<Shortage> acquire(CopyCall& call, const Plan& plan, Grant& grant) {
  if (const auto shortage = enter_context(call, grant)) {
    return shortage;
  }
  if (!call.driver().owns(call.stream)) {
    return Shortage{Resource::kernels, Fallback::foreign_context};
  }
  if (const auto shortage = acquire_kernels_and_table(call, plan, grant)) {
    return shortage;
  }
  // A worker returns a queued copy's table to the ring, once the kernel has read it.
  return call.queued != nullptr && !grant.table.slots().empty() ? claim_queue(call, plan, grant)
                                                                : std::nullopt;
}

std::optional<Shortage> execute(CopyCall& call, const Plan& /*plan*/, Grant& grant) {
  const RangeScope range(call.driver(), "kernel");
  const auto launch = [&, aux = grant.aux()] { call.descriptor->queue_kernel(aux, call.stream); };
  try {
    if (call.queued == nullptr) {
      queue_to_the_end(call.driver(), call.stream, launch);
    } else if (grant.claim == nullptr) {
      launch();
    } else {
      add_to_transfer(
          call, grant.resources->dispatcher().queue_with_table(*grant.claim, std::move(grant.table), launch));
    }
  } catch (const Error&) {
    // Mapping or launching failed. If the GPU itself has failed, the next route will report that.
    call.may_have_blocked = true;
    return Shortage{Resource::kernels, Fallback::kernels};
  }
  return std::nullopt;
}

}  // namespace

const RouteExecutor kKernelExecutor{acquire, execute};

}  // namespace xferplan::detail
