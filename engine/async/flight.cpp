#include "engine/async/flight.hpp"

#include <algorithm>
#include <xferplan/error.hpp>

#include "engine/log.hpp"
#include "engine/timing.hpp"

namespace xferplan {
namespace detail {

void Flight::depart(Driver& driver, bool logged) {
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

void Flight::seal(const Plan& plan) {
  plan_ = plan;
  plan_.timing.reset();
  if (driver_ != nullptr) {
    ended_ = driver_->record(stream_, timed_);
  }
}

void Flight::recall() noexcept {
  try {
    if (driver_ != nullptr) {
      driver_->synchronize(stream_);
    }
  } catch (const std::exception&) {
    end_jobs(true);
  }
}

void Flight::end_jobs(bool context_failed) noexcept {
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (context_failed) {
      *job->context_failed = true;
    }
    job->ended.wait(false);
  }
}

bool Flight::is_done() noexcept {
  try {
    return ended_ == nullptr || ended_->is_reached();
  } catch (const std::exception&) {
    end_jobs(true);
    return true;
  }
}

Timing Flight::timing(const Event& asked, const Event& begun) const {
  Timing timing{.waiting_seconds = std::max(begun.seconds_since(asked), 0.0),
                .copy_seconds = ended_->seconds_since(begun)};
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (job->clock) {
      job->clock->add_to(timing);
    }
  }
  return with_stages(timing, plan_);
}

Plan Flight::wait() {
  if (ended_ == nullptr) {
    return plan_;
  }
  try {
    ended_->wait();
  } catch (...) {
    end_jobs(true);
    throw;
  }
  if (std::any_of(jobs_.begin(), jobs_.end(), [](const auto& job) { return job->cancelled.load(); })) {
    end_jobs(false);
    throw Error(ErrorCode::cuda,
                "the copy was given up after an earlier CUDA error; fix that and restart the process");
  }
  Plan plan = plan_;
  if (timed_) {
    end_jobs(false);
    asked_->wait();
    plan.timing = timing(*asked_, *begun_);
  }
  if (to_log_.exchange(false)) {
    write_log(to_string(plan));
  }
  return plan;
}

}  // namespace detail

bool Transfer::done() const noexcept { return flight_ == nullptr || flight_->is_done(); }

Plan Transfer::wait() const { return flight_ != nullptr ? flight_->wait() : Plan{}; }

Plan Transfer::plan() const noexcept { return flight_ != nullptr ? flight_->plan() : Plan{}; }

}  // namespace xferplan
