#include "engine/staging/async/stream_queue.hpp"

namespace xferplan::detail {
namespace {

void mark_ended(Job& job) {
  job.luggage.reset();
  job.ended = true;
  job.ended.notify_all();
}

}  // namespace

Track::~Track() {
  // Only a reset leaves jobs here. The workers have stopped.
  for (const std::shared_ptr<Job>& job : jobs_) {
    job->cancelled = true;
    mark_ended(*job);
  }
}

bool Track::board(std::uint64_t stream_id) {
  const std::scoped_lock lock(mutex_);
  return seat_ != nullptr && stream_id_ == stream_id && !std::exchange(has_passenger_, true);
}

void Track::open(std::uint64_t stream_id, std::unique_ptr<Stager::Seat> seat) {
  const std::scoped_lock lock(mutex_);
  seat_ = std::move(seat);
  stream_id_ = stream_id;
  has_passenger_ = true;
}

bool Track::is_open() {
  const std::scoped_lock lock(mutex_);
  return seat_ != nullptr;
}

std::size_t Track::operations_in(std::uint64_t stream_id) {
  const std::scoped_lock lock(mutex_);
  return stream_id_ == stream_id ? operations_ : 0;
}

void Track::add(std::shared_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  jobs_.push_back(std::move(job));
  operations_ += jobs_.back()->operations;
  seat_->workers().watch(seat_->lane_index(), *this);
}

void Track::alight() noexcept {
  const std::scoped_lock lock(mutex_);
  has_passenger_ = false;
  close_if_unused();
}

void Track::close_if_unused() {
  if (jobs_.empty()) {
    seat_->workers().unwatch(seat_->lane_index());
    if (!has_passenger_) {
      slots_.reset();
      seat_.reset();
    }
  }
}

bool Track::attend() noexcept {
  if (driving_.load(std::memory_order_relaxed) || driving_.exchange(true, std::memory_order_acquire)) {
    return false;
  }
  const bool changed = step();
  driving_.store(false, std::memory_order_release);
  return changed;
}

bool Track::step() {
  if (job_ == nullptr) {
    const std::scoped_lock lock(mutex_);
    if (jobs_.empty()) {
      return false;
    }
    job_ = jobs_.front().get();
  }
  if (job_->cancelled || job_->pulse->has_stopped()) {
    return wind_down();
  }
  if (job_->host != nullptr && (!conveyor_ || !conveyor_->is_finished())) {
    return conveyor_ ? convey() : start();
  }
  if (!lane().moved().front().has_reached(job_->last)) {
    return false;
  }
  end_job();
  return true;
}

bool Track::start() {
  StageClock* const clock = job_->clock ? &*job_->clock : nullptr;
  if (!shift_) {
    if (!lane().moved().front().has_reached(job_->first)) {
      return false;
    }
    shift_.emplace(seat_->workers(), seat_->lane_index(), job_->helpers, false);
    if (const std::size_t bytes = job_->to_populate.size(); bytes > 0) {
      if (clock != nullptr) {
        clock->note(true, false);
      }
      populated_.host = job_->to_populate.data();
      begin_populating(pieces(), job_->helpers, {&populated_, 1}, bytes, bytes);
      populating_ = true;
      return true;
    }
  }
  if (populating_ && !pieces().is_done(0)) {
    return false;
  }
  populating_ = false;
  pieces().begin(job_->work);
  conveyor_.emplace(job_->work, job_->direction, lane().moved().first(1), job_->first, clock);
  convey();
  return true;
}

bool Track::convey() {
  // The stream has been given everything already. The gate is what holds it back.
  Conveyor& conveyor = *conveyor_;  // NOLINT(bugprone-unchecked-optional-access): its callers made sure.
  const std::size_t copied = conveyor.copied();
  const bool advanced = conveyor.advance(pieces());
  if (conveyor.released() < conveyor.releasable()) {
    conveyor.release(conveyor.releasable());
  }
  if (conveyor.copied() > copied) {
    lane().gate().set(conveyor.ticket_of(conveyor.copied() - 1));
  }
  return advanced;
}

bool Track::wind_down() {
  job_->cancelled = true;
  if (populating_ || conveyor_) {
    pieces().fail(nullptr);
    if (conveyor_ ? !conveyor_->host_is_quiet(pieces()) : !pieces().is_done(0)) {
      return false;
    }
  }
  end_job();
  return true;
}

void Track::end_job() {
  // It frees a cancelled job's stream, and keeps jobs without gates from leaving it half the tickets behind.
  lane().gate().set(job_->last);
  populating_ = false;
  conveyor_.reset();
  shift_.reset();
  job_ = nullptr;
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<Job> job = std::move(jobs_.front());
  jobs_.pop_front();
  operations_ -= job->operations;
  close_if_unused();
  mark_ended(*job);
}

}  // namespace xferplan::detail
