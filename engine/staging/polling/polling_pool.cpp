#include "engine/staging/polling/polling_pool.hpp"

#include <algorithm>
#include <xferplan/error.hpp>

#include "base/address.hpp"

namespace xferplan::detail {
namespace {

/// A revoked launch costs about 200 us, so these keep the loss to 5% of the time at first, and less later.
constexpr Clock::duration kShortestRest = std::chrono::milliseconds(4);
constexpr Clock::duration kLongestRest = std::chrono::seconds(1);

}  // namespace

void PollingPool::prepare(const Block& flags) {
  const std::scoped_lock preparing(preparing_);
  try {
    counters_ = counters_ != nullptr ? counters_ : driver_.allocate(kStreams * PollingStream::kCounterBytes);
    for (std::size_t index = 0; index < kStreams; ++index) {
      if (streams_[index] == nullptr) {
        auto stream =
            std::make_unique<PollingStream>(driver_, flags.at(index * sizeof(PollingFlags)),
                                            address_of(counters_) + index * PollingStream::kCounterBytes);
        const std::scoped_lock lock(mutex_);
        streams_[index] = std::move(stream);
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): copies can use the copy engines.
  }
}

PollingPool::Loan PollingPool::take(bool may_rest) {
  const std::scoped_lock lock(mutex_);
  if (may_rest && next_rest_ > Clock::duration::zero() && driver_.now() < rest_until_) {
    return {nullptr, last_failure_};
  }
  for (std::size_t index = 0; index < kStreams; ++index) {
    if (streams_[index] == nullptr || lent_[index]) {
      continue;
    }
    // More launches would only pile up behind one that has not started, until queuing blocks.
    if (streams_[index]->kernel() == PollingStream::Kernel::not_started) {
      return {nullptr, PolledOutcome::gpu_is_full};
    }
    lent_[index] = true;
    return {Lease(streams_[index].get(), {this})};
  }
  return {};
}

void PollingPool::Return::operator()(PollingStream* stream) const noexcept {
  const std::scoped_lock lock(pool->mutex_);
  for (std::size_t index = 0; index < kStreams; ++index) {
    pool->lent_[index] = pool->lent_[index] && pool->streams_[index].get() != stream;
  }
}

void PollingPool::note_outcome(PolledOutcome outcome) {
  const std::scoped_lock lock(mutex_);
  if (outcome == PolledOutcome::done) {
    // A success gains about a tenth of what a revoked launch loses.
    next_rest_ = next_rest_ * 7 / 8;
    return;
  }
  next_rest_ = std::clamp(4 * next_rest_, kShortestRest, kLongestRest);
  rest_until_ = driver_.now() + next_rest_;
  last_failure_ = outcome;
}

void PollingPool::release() noexcept {
  for (const std::unique_ptr<PollingStream>& stream : streams_) {
    if (stream != nullptr) {
      drain(driver_, stream->handle());
      driver_.destroy_stream(stream->handle());
    }
  }
  if (counters_ != nullptr) {
    driver_.free(counters_);
  }
}

}  // namespace xferplan::detail
