#include "engine/exec/routes/route_executor.hpp"
#include "engine/staging/blocking_run.hpp"
#include "engine/staging/polling/polled_run.hpp"

namespace xferplan::detail {
namespace {

/// On a full GPU, any other route with a kernel would wait.
Resource lacking_after(PolledOutcome failure) {
  return failure == PolledOutcome::gpu_is_full ? Resource::idle_gpu : Resource::polling;
}

std::optional<Shortage> reserve(CopyCall& call, const Plan& plan, Grant& grant) {
  Stager& stager = grant.resources->stager();
  auto [stream, resting_after] = stager.polling().take(!call.plan_is_given);
  if (stream == nullptr) {
    return resting_after ? Shortage{lacking_after(*resting_after), Fallback::backed_off}
                         : Shortage{Resource::polling, Fallback::kernels};
  }
  grant.polling = std::move(stream);
  if (const auto shortage = acquire_kernels_and_table(call, plan, grant)) {
    return shortage;
  }
  auto [lease, allowance] = stager.reserve(Allowance::all_of(plan));
  grant.channel = std::move(lease);
  return grant.channel != nullptr ? accept(allowance, plan, grant) : Shortage{Resource::ring, allowance.lack};
}

std::optional<Shortage> acquire(CopyCall& call, const Plan& plan, Grant& grant) {
  if (const auto shortage = enter_context(call, grant)) {
    return shortage;
  }
  if (const auto shortage = grant.channel == nullptr ? reserve(call, plan, grant) : std::nullopt) {
    return shortage;
  }
  grant.sides = call.descriptor->sides(plan, grant.aux());
  // The kernel would hold its multiprocessors while a disk is read.
  return grant.sides.host->may_block() ? std::optional(Shortage{Resource::polling, Fallback::kernels})
                                       : std::nullopt;
}

std::optional<Shortage> execute(CopyCall& call, const Plan& plan, Grant& grant) {
  const RangeScope range(call.driver(), "polled");
  StageClock* const clock = call.clock ? &*call.clock : nullptr;
  populate_first(*grant.channel, plan, pages_to_populate(*call.descriptor, plan), clock);
  PolledOutcome outcome = PolledOutcome::stalled;
  try {
    outcome = run_polled(call.driver(), *grant.channel, *grant.polling, plan, grant.sides, clock);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if the GPU has failed, so will the next route.
  }
  if (!call.plan_is_given) {
    grant.resources->stager().polling().note_outcome(outcome);
  }
  return outcome == PolledOutcome::done ? std::nullopt
                                        : std::optional(Shortage{lacking_after(outcome), Fallback::kernels});
}

}  // namespace

const RouteExecutor kPolledExecutor{acquire, execute};

}  // namespace xferplan::detail
