#include "engine/exec/routes/route_executor.hpp"
#include "engine/staging/blocking_run.hpp"
#include "engine/staging/polling/polled_run.hpp"

namespace xferplan::detail {
namespace {

/// On a full GPU, any other route with a kernel would wait.
Shortage lack_of_polling(bool gpu_is_full) {
  return {gpu_is_full ? Resource::idle_gpu : Resource::polling, Fallback::kernels};
}

std::optional<Shortage> reserve(CopyCall& call, const Plan& plan, Grant& grant) {
  Stager& stager = grant.resources->stager();
  auto [stream, gpu_is_full] = stager.polling().take();
  if (stream == nullptr) {
    return lack_of_polling(gpu_is_full);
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
  return grant.channel == nullptr ? reserve(call, plan, grant) : std::nullopt;
}

std::optional<Shortage> execute(CopyCall& call, const Plan& plan, Grant& grant) {
  const RangeScope range(call.driver(), "polled");
  grant.sides = call.descriptor->sides(plan, grant.aux());
  call.meets_disk = grant.sides.host->may_block();
  if (call.meets_disk) {
    return lack_of_polling(false);  // The kernel would hold its multiprocessors while the disk is read.
  }
  StageClock* const clock = call.clock ? &*call.clock : nullptr;
  populate_first(*grant.channel, plan, pages_to_populate(*call.descriptor, plan), clock);
  PolledOutcome outcome = PolledOutcome::stalled;
  try {
    outcome = run_polled(call.driver(), *grant.channel, *grant.polling, plan, grant.sides, clock);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if the GPU has failed, so will the next route.
  }
  return outcome == PolledOutcome::done
             ? std::nullopt
             : std::optional(lack_of_polling(outcome == PolledOutcome::gpu_is_full));
}

}  // namespace

const RouteExecutor kPolledExecutor{acquire, execute};

}  // namespace xferplan::detail
