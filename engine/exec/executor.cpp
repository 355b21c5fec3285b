#include "engine/exec/executor.hpp"

#include "base/log.hpp"
#include "engine/adapt/cache_probe.hpp"
#include "engine/exec/timing.hpp"
#include "engine/host/page_probe.hpp"

namespace xferplan::detail {
namespace {

/// Beside a longer copy the cost of waking is negligible, so workers are not kept spinning past this.
constexpr double kLongestKeepAwakeSeconds = 5e-3;

/// A worker takes 60 us or more to wake. Once this many are on their way, they wake the others sooner than
/// the caller should.
constexpr unsigned kWokenByCaller = 4;

/// The descriptor's task, with the caller's options and the results of probing the host memory.
Task task_for(const CopyDescriptor& descriptor, const CallOptions& call, const Engine& engine) {
  const Constants& constants = engine.planner().model().costs().constants;
  Task task = descriptor.task();
  task.reuse = call.options->reuse;
  task.allow_register = call.options->allow_register;
  task.copy_engines_only = call.options->copy_engines_only;
  task.may_use_ring = descriptor.ends().allows_cpu();
  task.may_poll = engine.is_prepared();
  task.asynchronous = call.state != nullptr;
  if (task.bytes >= kProbeFromBytes && task.memory == Memory::pageable && crosses_link(task.direction)) {
    if (const std::span<std::byte> host = descriptor.host_range(); !host.empty()) {
      task.memory = probe_pages(host.data(), host.size(), task.direction);
    }
  }
  if (task.bytes >= kSmallestStagedBytes && static_cast<double>(task.bytes) <= constants.hot_source_bytes &&
      task.form == Form::contiguous && task.direction == Direction::up && task.memory == Memory::pageable &&
      !task.asynchronous && task.may_use_ring) {
    task.may_use_ring = !is_in_own_cache(descriptor.driver(), descriptor.host_range());
  }
  return task;
}

/// A kernel waits for a free multiprocessor, and unpinning for the whole GPU.
bool waits_for_gpu(const Plan& plan) {
  return (uses_kernels(plan) && !traits_of(plan).polls) || traits_of(plan).pins_callers_memory;
}

}  // namespace

CopyExecutor::CopyExecutor(const CopyDescriptor& descriptor, const CallOptions& call)
    : call_{.descriptor = &descriptor,
            .engine = call.engine != nullptr ? call.engine : &engine_for(descriptor.ends(), *call.options),
            .stream = call.stream,
            .queued = call.state,
            .plan_is_given = call.options->plan.has_value(),
            .has_turn = call.waited_seconds.has_value()},
      options_(call),
      task_(task_for(descriptor, call, engine())),
      plan_(decide(std::nullopt)) {}

Plan CopyExecutor::run() {
  Driver& driver = call_.driver();
  const bool is_file = task_.form == Form::file;
  const RangeScope range(driver, is_file ? "xferplan file" : "xferplan copy");
  const bool timed = options_.options->timed || engine().logs();
  const bool is_plain = call_.queued == nullptr && plan_.route == Route::direct;
  if ((timed || !is_plain) && driver.is_capturing(call_.stream)) {
    // Only CUDA's own call can be recorded in a graph, and nothing may wait for it or time it.
    do_without({Resource::own_routes, is_plain ? Fallback::none : Fallback::capture});
    plan_ = decide(std::nullopt);
    call_.queued != nullptr ? call_.descriptor->queue_directly(call_.stream)
                            : run_directly(*call_.descriptor, call_.stream);
  } else if (call_.queued != nullptr) {
    call_.queued->begin(driver, engine().logs());
    copy();
    plan_.may_block = call_.may_have_blocked || call_.queued == nullptr;
  } else if (timed) {
    const Clock::time_point asked = Clock::now();
    call_.await_turn();
    Timing timing{.waiting_seconds = options_.waited_seconds.value_or(seconds_since(asked))};
    const Clock::time_point begun = Clock::now();
    const StageClock& clock = call_.clock.emplace();
    copy();
    finish(driver, call_.stream);
    timing.copy_seconds = seconds_since(begun);
    clock.add_to(timing);
    plan_.timing = with_stages(timing, plan_);
  } else {
    copy();
  }
  RecentCopies::note(task_.after_idle || plan_.threads > 1 ? RecentCopies::kBurstBytes : plan_.bytes);
  if (engine().logs()) {
    const char* file = plan_.direction == Direction::up ? "from a file, " : "to a file, ";
    write_log((is_file ? file : "") + to_string(plan_) + (call_.queued != nullptr ? "; queued" : ""));
  }
  return plan_;
}

// The loop ends because each shortage rules out something that the plan needed, and CUDA's call needs
// nothing.
void CopyExecutor::copy() {
  for (std::optional<Grant> grant(std::in_place);;) {
    std::optional<Shortage> shortage = acquire(*grant);
    if (!shortage) {
      shortage = execute(*grant);
    }
    if (!shortage) {
      return;
    }
    if (shortage->resource != Resource::full_share) {
      do_without(*shortage);
      grant.emplace();
    }
    plan_ = decide(grant->allowance);
  }
}

Plan CopyExecutor::decide(const std::optional<Allowance>& allowance) const {
  const std::optional<Plan>& given = options_.options->plan;
  const bool adopts = given && call_.plan_is_given;
  Plan plan = only_direct_ ? model().direct(task_)
              : adopts     ? model().adopt(task_, *given)
                           : model().plan(task_);
  plan.fallback = fallback_;
  return allowance ? model().fitted(task_, plan, *allowance, adopts) : plan;
}

void CopyExecutor::do_without(const Shortage& shortage) {
  const auto lacks = [&](auto... resources) { return ((shortage.resource == resources) || ...); };
  task_.after_idle = task_.after_idle || lacks(Resource::awake_workers);
  task_.may_use_ring = task_.may_use_ring && !lacks(Resource::ring);
  task_.may_poll = task_.may_poll && !lacks(Resource::polling);
  task_.may_use_scratch = task_.may_use_scratch && !lacks(Resource::scratch);
  task_.copy_engines_only = task_.copy_engines_only || lacks(Resource::kernels, Resource::idle_gpu);
  task_.allow_register = task_.allow_register && !lacks(Resource::registration, Resource::idle_gpu);
  only_direct_ = only_direct_ || lacks(Resource::own_routes);
  if (lacks(Resource::queue)) {
    task_.asynchronous = false;
    call_.queued = nullptr;
  } else {
    call_.plan_is_given = false;  // A given plan needs the missing resource, so the planner takes over.
  }
  fallback_ = shortage.reason != Fallback::none ? shortage.reason : fallback_;
}

std::optional<Shortage> CopyExecutor::acquire(Grant& grant) {
  if (plan_.route != Route::direct && !grant.allowance) {
    std::optional<Shortage> shortage = check_memory();
    shortage = shortage || !is_planners_choice() ? shortage : check_back_offs();
    shortage = shortage ? shortage : check_workers();
    if (shortage) {
      return shortage;
    }
  }
  wake_workers();
  if (call_.queued != nullptr && !traits_of(plan_).can_be_queued) {
    return Shortage{Resource::queue};
  }
  return kExecutors[index_of(plan_.route)]->acquire(call_, plan_, grant);
}

std::optional<Shortage> CopyExecutor::check_memory() const {
  const Endpoints& ends = call_.descriptor->ends();
  if (const Fallback reason = engine().obstacle(ends); reason != Fallback::none) {
    return Shortage{Resource::own_routes, reason};
  }
  if (uses_kernels(plan_) && !ends.allows_kernels()) {
    return Shortage{Resource::kernels, Fallback::kernels};
  }
  if (traits_of(plan_).needs_ring && !ends.allows_cpu()) {
    return Shortage{Resource::ring, Fallback::pinned_memory};
  }
  // A CPU reads write-combined memory a hundred times slower than the link does.
  if (traits_of(plan_).needs_ring && !call_.plan_is_given && ends.src.space == Space::pinned) {
    const DeviceScope scope(call_.driver(), engine().device());
    if (call_.driver().is_write_combined(at_address(ends.src.base))) {
      return Shortage{Resource::ring};
    }
  }
  return std::nullopt;
}

std::optional<Shortage> CopyExecutor::check_back_offs() {
  BackOffs* const back_offs = engine().back_offs();
  if (back_offs == nullptr) {
    return std::nullopt;
  }
  const Clock::time_point now = call_.driver().now();
  if (waits_for_gpu(plan_) && back_offs->of_gpu().advise(now) != BackOff::Advice::go) {
    return Shortage{Resource::idle_gpu, Fallback::backed_off};
  }
  // A queued copy of unpinned memory cannot fall back to CUDA's call, which would block.
  if (traits_of(plan_).needs_ring && call_.queued == nullptr) {
    BackOff& host = back_offs->of_host(plan_);
    if (const BackOff::Advice advice = host.advise(now); advice != BackOff::Advice::go) {
      wants_direct_time_ = advice == BackOff::Advice::rest_and_time ? &host : nullptr;
      return Shortage{Resource::own_routes, Fallback::backed_off};
    }
  }
  return std::nullopt;
}

std::optional<Shortage> CopyExecutor::check_workers() {
  const unsigned workers = plan_.threads - 1;
  if (task_.after_idle || call_.queued != nullptr || workers == 0 || engine().has_awake(workers)) {
    return std::nullopt;
  }
  sleeping_workers_ = workers;
  return is_planners_choice() ? std::optional(Shortage{Resource::awake_workers}) : std::nullopt;
}

// It comes before the wait for the stream and the first CUDA call, so that the workers wake meanwhile.
void CopyExecutor::wake_workers() {
  const unsigned asleep = std::exchange(sleeping_workers_, 0);
  if (asleep == 0) {
    return;
  }
  // In a burst, the next copy should find awake all that this one would have liked.
  const unsigned workers = std::max(plan_.threads - 1, RecentCopies::are_a_burst() ? asleep : 0);
  if (workers > 0) {
    // A copy that runs without them may take twice its prediction.
    const std::chrono::duration<double> copying(
        std::min(2 * plan_.predicted_seconds, kLongestKeepAwakeSeconds));
    const DeviceScope scope(call_.driver(), engine().device());
    engine().resources(scope)->stager().workers().keep_awake(
        workers, std::chrono::ceil<Clock::duration>(copying) + kSpinBeforeSleep,
        plan_.threads > 1 ? kWokenByCaller : 1);
  }
}

BackOff* CopyExecutor::back_off_to_tell(const Grant& grant) const {
  if (plan_.route == Route::direct) {
    return wants_direct_time_;
  }
  BackOffs* const back_offs = engine().back_offs();
  // The profile does not predict a disk's speed.
  const bool may_block = grant.sides.host != nullptr && grant.sides.host->may_block();
  if (back_offs == nullptr || call_.queued != nullptr || !is_planners_choice() || may_block) {
    return nullptr;
  }
  return waits_for_gpu(plan_) ? &back_offs->of_gpu() : &back_offs->of_host(plan_);
}

std::optional<Shortage> CopyExecutor::execute(Grant& grant) {
  const RouteExecutor& route = *kExecutors[index_of(plan_.route)];
  BackOff* const back_off = back_off_to_tell(grant);
  if (back_off == nullptr) {
    return route.execute(call_, plan_, grant);
  }
  Driver& driver = call_.driver();
  call_.await_turn();
  const Clock::time_point start = driver.now();
  if (const std::optional<Shortage> shortage = route.execute(call_, plan_, grant)) {
    return shortage;
  }
  if (plan_.route == Route::direct) {
    finish(driver, call_.stream);  // CUDA's call may return early.
  }
  const double ratio = std::chrono::duration<double>(driver.now() - start).count() / plan_.baseline_seconds;
  plan_.route == Route::direct
      ? back_off->note_direct(ratio)
      : back_off->note_plan(ratio, plan_.predicted_seconds / plan_.baseline_seconds, start);
  return std::nullopt;
}

}  // namespace xferplan::detail
