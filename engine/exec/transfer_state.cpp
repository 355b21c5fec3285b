#include "engine/exec/transfer_state.hpp"

#include <algorithm>
#include <xferplan/error.hpp>

#include "base/log.hpp"
#include "engine/exec/timing.hpp"

namespace xferplan {
namespace detail {

void TransferState::begin(Driver& driver, bool logged) {
  if (std::exchange(driver_, &driver) != nullptr) {
    return;
  }
  to_log_ = logged;
  timed_ = timed_ || logged;
  if (timed_) {
    asked_ = driver.record_now(stream_);
    begun_ = driver.record(stream_, true);
  }
}

void TransferState::end(const Plan& plan) {
  plan_ = plan;
  plan_.timing.reset();
  if (driver_ != nullptr) {
    ended_ = driver_->record(stream_, timed_);
  }
}

void TransferState::abandon() noexcept {
  if (driver_ != nullptr) {
    drain(*driver_, stream_);
  }
  await_jobs();
}

void TransferState::await_jobs() const noexcept {
  for (const std::shared_ptr<Job>& job : jobs_) {
    job->await_end();
  }
}

bool TransferState::is_done() noexcept {
  try {
    return ended_ == nullptr || !fork_guard_.is_original_process() || ended_->is_reached();
  } catch (const std::exception&) {
    return is_done_despite_error();
  }
}

bool TransferState::is_done_despite_error() const noexcept {
  try {
    return ended_->is_reached();  // The error may have been transient.
  } catch (const std::exception&) {
    if (std::ranges::any_of(jobs_, [](const auto& job) { return !job->ended && job->health->check(); })) {
      return false;
    }
    await_jobs();
    return true;
  }
}

Timing TransferState::timing(const Event& asked, const Event& begun) const {
  Timing timing{.waiting_seconds = std::max(begun.seconds_since(asked), 0.0),
                .copy_seconds = ended_->seconds_since(begun)};
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (job->clock) {
      job->clock->add_to(timing);
    }
  }
  return with_stages(timing, plan_);
}

Plan TransferState::wait() {
  if (ended_ == nullptr) {
    return plan_;
  }
  fork_guard_.throw_if_forked();
  try {
    wait_out([&] { ended_->wait(); });
  } catch (...) {
    await_jobs();
    throw;
  }
  if (std::any_of(jobs_.begin(), jobs_.end(), [](const auto& job) { return job->cancelled.load(); })) {
    await_jobs();
    throw Error(ErrorCode::cuda,
                "the copy was given up after an earlier CUDA error; fix that and restart the process");
  }
  Plan plan = plan_;
  if (timed_) {
    for (const std::shared_ptr<Job>& job : jobs_) {
      job->ended.wait(false);
    }
    asked_->wait();
    plan.timing = timing(*asked_, *begun_);
  }
  if (to_log_.exchange(false)) {
    write_log(to_string(plan));
  }
  return plan;
}

}  // namespace detail

bool Transfer::done() const noexcept { return state_ == nullptr || state_->is_done(); }

Plan Transfer::wait() const { return state_ != nullptr ? state_->wait() : Plan{}; }

Plan Transfer::plan() const noexcept { return state_ != nullptr ? state_->plan() : Plan{}; }

}  // namespace xferplan
