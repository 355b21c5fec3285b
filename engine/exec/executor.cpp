// How an executor settles on a plan. executor_routes.cpp runs it.

#include "engine/exec/executor.hpp"

#include "base/log.hpp"
#include "engine/adapt/cache_probe.hpp"
#include "engine/exec/timing.hpp"
#include "engine/host/page_probe.hpp"

namespace xferplan::detail {
namespace {

/// Up to this size, CUDA's one thread is the faster if it finds the source in its own cache.
constexpr std::size_t kLargestHotBytes = 384 * kKiB;
/// A longer copy does not feel the cost of waking, so the next one needs no workers kept ready.
constexpr double kLongestKeepAwakeSeconds = 5e-3;

Task task_for(const CopyDescriptor& descriptor, const CallOptions& call) {
  Task task = descriptor.task();
  task.reuse = call.options->reuse;
  task.allow_register = call.options->allow_register;
  task.copy_engines_only = call.options->copy_engines_only;
  task.may_use_ring = descriptor.ends().allows_cpu();
  task.asynchronous = call.state != nullptr;
  if (task.bytes >= kProbeFromBytes && task.memory == Memory::pageable && crosses_link(task.direction)) {
    if (const std::span<std::byte> host = descriptor.host_range(); !host.empty()) {
      task.memory = probe_pages(host.data(), host.size(), task.direction);
    }
  }
  if (task.bytes >= kSmallestStagedBytes && task.bytes <= kLargestHotBytes && task.form == Form::contiguous &&
      task.direction == Direction::up && task.memory == Memory::pageable && !task.asynchronous &&
      task.may_use_ring) {
    task.may_use_ring = !is_in_own_cache(descriptor.driver(), descriptor.host_range());
  }
  return task;
}

}  // namespace

CopyExecutor::CopyExecutor(const CopyDescriptor& descriptor, const CallOptions& call)
    : descriptor_(&descriptor),
      driver_(&descriptor.driver()),
      engine_(call.engine != nullptr ? call.engine : &engine_for(descriptor.ends(), *call.options)),
      call_(call),
      task_(task_for(descriptor, call)),
      plan_(call.options->plan ? model().adopt(task_, *call.options->plan) : model().plan(task_)),
      given_(call.options->plan.has_value()) {}

Plan CopyExecutor::run() {
  const RangeScope range(*driver_, "xferplan copy");
  const bool timed = call_.options->timed || engine_->logs();
  Timing timing;
  Clock::time_point begun;
  if ((timed || is_queued() || plan_.route != Route::direct) && driver_->is_capturing(call_.stream)) {
    const bool gave_way = is_queued() || plan_.route != Route::direct;
    go_direct(gave_way ? Fallback::capture : Fallback::none);
    is_queued() ? descriptor_->queue_directly(call_.stream) : run_directly(*descriptor_, call_.stream);
  } else {
    if (is_queued()) {
      call_.state->begin(*driver_, engine_->logs());
    } else if (timed) {
      const Clock::time_point asked = Clock::now();
      await_turn();
      begun = Clock::now();
      timing.waiting_seconds = std::chrono::duration<double>(begun - asked).count();
      clock_.emplace();
    }
    avoid_obstacles();
    heed_back_offs();
    allow_for_sleep();
    while (!attempt()) {
    }
    plan_.may_block = plan_.may_block || (call_.state != nullptr && !is_queued());
  }
  if (clock_) {
    finish(*driver_, call_.stream);
    timing.copy_seconds = seconds_since(begun);
    clock_->add_to(timing);
    plan_.timing = with_stages(timing, plan_);
  }
  Engine::note_busy(task_.after_idle || plan_.threads > 1 ? Engine::kRunBytes : plan_.bytes);
  if (engine_->logs()) {
    write_log(to_string(plan_) + (is_queued() ? "; queued" : ""));
  }
  return plan_;
}

bool CopyExecutor::replan(Fallback reason) {
  plan_ = model().plan(task_);
  plan_.fallback = reason;
  given_ = false;
  return false;
}

void CopyExecutor::go_direct(Fallback reason) {
  plan_ = model().direct(task_);
  plan_.fallback = reason;
  given_ = true;
}

bool CopyExecutor::block_instead(Fallback reason) {
  task_.asynchronous = false;
  plan_ = given_ ? model().adopt(task_, plan_) : model().plan(task_);
  plan_.fallback = reason;
  avoid_obstacles();
  return false;
}

void CopyExecutor::await_turn() {
  if (!std::exchange(has_turn_, true)) {
    driver_->await_turn(call_.stream);
  }
}

void CopyExecutor::avoid_obstacles() {
  if (uses_kernels(plan_) && !descriptor_->ends().allows_kernels()) {
    task_.copy_engines_only = true;
    static_cast<void>(replan(Fallback::kernels));
  }
  if (uses_ring(plan_.route) && !descriptor_->ends().allows_cpu()) {
    static_cast<void>(replan(Fallback::pinned_memory));
  }
  const Fallback reason =
      plan_.route == Route::direct ? Fallback::none : engine_->obstacle(descriptor_->ends());
  if (reason != Fallback::none) {
    go_direct(reason);
  }
}

void CopyExecutor::heed_back_offs() {
  BackOffs* const back_offs = engine_->back_offs();
  if (given_ || plan_.route == Route::direct || back_offs == nullptr) {
    return;
  }
  const Clock::time_point now = driver_->now();
  if (waits_for_gpu() && back_offs->of_gpu().advise(now) != BackOff::Advice::go) {
    task_.copy_engines_only = true;
    task_.allow_register = false;
    static_cast<void>(replan(Fallback::backed_off));
  }
  // CUDA's call is no choice for a queued copy of unpinned memory.
  if (uses_ring(plan_.route) && !is_queued()) {
    BackOff& host = back_offs->of_host(plan_);
    if (const BackOff::Advice advice = host.advise(now); advice != BackOff::Advice::go) {
      go_direct(Fallback::backed_off);
      asks_for_direct_time_ = advice == BackOff::Advice::rest_and_time ? &host : nullptr;
    }
  }
}

void CopyExecutor::allow_for_sleep() {
  const unsigned helpers = plan_.threads - 1;
  if (given_ || is_queued() || helpers == 0 || engine_->has_awake(helpers)) {
    return;
  }
  task_.after_idle = true;
  static_cast<void>(replan(plan_.fallback));
  if (plan_.threads == 1 && Engine::is_in_a_run()) {
    // They wake while this copy runs, and so cost the next one nothing. It may take twice its prediction.
    const auto copying =
        std::chrono::duration<double>(std::min(2 * plan_.predicted_seconds, kLongestKeepAwakeSeconds));
    const DeviceScope scope(*driver_, engine_->device());
    engine_->resources(scope)->stager().workers().keep_awake(
        helpers, std::chrono::ceil<Clock::duration>(copying) + kSpinBeforeSleep);
  }
}

}  // namespace xferplan::detail
