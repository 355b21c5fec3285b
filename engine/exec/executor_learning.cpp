// The part of CopyExecutor that runs trials, and tells the learner what plans took.

#include "engine/exec/executor.hpp"

namespace xferplan::detail {

void CopyExecutor::consider_trial() {
  if (record_ == nullptr || !record_->can_afford_trial() || !is_planners_choice()) {
    return;
  }
  const std::optional<Plan> trial = record_->trial(plan_, [this](Route route) {
    const std::optional<Plan> plan = model().plan_by(task_, route);
    return plan && can_try(*plan) ? plan : std::nullopt;
  });
  if (trial) {
    usual_seconds_ = std::exchange(plan_, *trial).predicted_seconds;
    plan_.fallback = fallback_;
  }
}

bool CopyExecutor::can_try(const Plan& plan) const {
  // A queued copy is timed by its workers, or by its call if that stages it.
  const bool is_timed = !task_.asynchronous || traits_of(plan).needs_ring || task_.may_read_at_once;
  // Loading the kernels could wait for others.
  return is_timed && !traits_of(plan).pins_callers_memory && (!uses_kernels(plan) || engine().is_prepared());
}

Observation CopyExecutor::observation() const {
  return {.route = plan_.route,
          .needs_free_gpu = needs_free_gpu(plan_),
          // Pinning is most of that route's time, and comes before the clock starts.
          .shows_cost = !traits_of(plan_).pins_callers_memory,
          .profile_seconds = plan_.predicted_seconds / task_.corrections.factor(plan_.route),
          .predicted_seconds = plan_.predicted_seconds,
          .baseline_seconds = plan_.baseline_seconds,
          .usual_seconds = usual_seconds_};
}

std::optional<Shortage> CopyExecutor::execute_observed(const RouteExecutor& route, Grant& grant) {
  const std::shared_ptr<Learner>& learner = engine().learner();
  if (call_.queued != nullptr && traits_of(plan_).needs_ring) {
    call_.on_copied = [learner, record = record_, copy = observation()](Clock::duration took) {
      learner->note(*record, copy, seconds_of(took));
    };
  } else if (is_to_be_timed()) {
    return execute_timed(route, grant);
  } else {
    learner->note(*record_, observation(), std::nullopt);
  }
  return route.execute(call_, plan_, grant);
}

bool CopyExecutor::is_to_be_timed() const {
  if (call_.queued != nullptr) {
    // Such a call does nearly all of the copy.
    return plan_.route == Route::direct && call_.reads_at_once;
  }
  if (plan_.route != Route::direct) {
    return true;
  }
  // Within the device, CUDA's call returns at once, and timing makes it block.
  const bool is_wanted = usual_seconds_ || (crosses_link(task_.direction) && record_->wants_direct_time());
  return is_wanted && (call_.has_turn || !call_.driver().is_capturing(call_.stream));
}

std::optional<Shortage> CopyExecutor::execute_timed(const RouteExecutor& route, Grant& grant) {
  Driver& driver = call_.driver();
  const bool blocks = call_.queued == nullptr;
  if (blocks) {
    call_.await_turn();
  }
  const Clock::time_point start = driver.now();
  const std::optional<Shortage> shortage = route.execute(call_, plan_, grant);
  if (blocks && plan_.route == Route::direct) {
    finish(driver, call_.stream);  // CUDA's call may return early.
  }
  Observation copy = observation();
  copy.was_revoked = shortage && shortage->resource == Resource::idle_gpu;
  // A plan that failed costs the copy that replaces it too.
  const double seconds = seconds_of(driver.now() - start) + (shortage ? plan_.baseline_seconds : 0);
  if (!call_.meets_disk) {
    engine().learner()->note(*record_, copy, seconds);
  }
  return shortage;
}

}  // namespace xferplan::detail
