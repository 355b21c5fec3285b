#include "engine/exec/routes/route_executor.hpp"

namespace xferplan::detail {

std::optional<Shortage> enter_context(CopyCall& call, Grant& grant) {
  if (grant.resources != nullptr) {
    return std::nullopt;
  }
  if (call.queued == nullptr) {
    call.await_turn();
  }
  const DeviceScope& scope = grant.scope.emplace(call.driver(), call.engine->device());
  if (call.queued != nullptr && (scope.renames(call.stream) || !call.driver().owns(call.stream))) {
    return Shortage{Resource::queue, Fallback::foreign_context};
  }
  scope.await_renamed(call.stream);
  grant.resources = call.engine->resources(scope);
  return std::nullopt;
}

std::optional<Shortage> acquire_kernels_and_table(CopyCall& call, const Plan& plan, Grant& grant) {
  if (uses_kernels(plan) && !grant.resources->has_kernels()) {
    // Loading may wait for unrelated kernels. A queued copy accepts that only if it would block anyway.
    const bool may_wait = call.queued == nullptr || call.plan_is_given ||
                          call.descriptor->direct_calls() > call.driver().capabilities().stream_operations;
    call.may_have_blocked = call.may_have_blocked || may_wait;
    if (!may_wait || !grant.resources->load_kernels()) {
      return Shortage{Resource::kernels, Fallback::kernels};
    }
  }
  if (const std::size_t bytes = call.descriptor->table_bytes(plan);
      bytes > 0 && grant.table.slots().empty()) {
    grant.table = grant.resources->stager().take_block(bytes);
    if (grant.table.slots().empty()) {
      return Shortage{Resource::ring, Fallback::pinned_memory};
    }
  }
  return std::nullopt;
}

std::optional<Shortage> claim_queue(CopyCall& call, const Plan& plan, Grant& grant) {
  if (grant.claim != nullptr) {
    return std::nullopt;
  }
  auto [claim, allowance] = grant.resources->dispatcher().reserve(plan, call.stream);
  grant.claim = std::move(claim);
  return grant.claim != nullptr ? accept(allowance, plan, grant) : Shortage{Resource::queue, allowance.lack};
}

std::optional<Shortage> accept(const Allowance& allowance, const Plan& plan, Grant& grant) {
  if (allowance == Allowance::all_of(plan)) {
    return std::nullopt;
  }
  grant.allowance = allowance;
  return Shortage{Resource::full_share};
}

void add_to_transfer(CopyCall& call, Dispatcher::Queued queued) {
  call.may_have_blocked = call.may_have_blocked || queued.overfilled_stream;
  call.queued->add(std::move(queued.job));
}

}  // namespace xferplan::detail
