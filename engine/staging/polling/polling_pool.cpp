#include "engine/staging/polling/polling_pool.hpp"

#include <xferplan/error.hpp>

#include "base/address.hpp"

namespace xferplan::detail {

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

PollingPool::Loan PollingPool::take() {
  const std::scoped_lock lock(mutex_);
  for (std::size_t index = 0; index < kStreams; ++index) {
    if (streams_[index] == nullptr || lent_[index]) {
      continue;
    }
    // More launches would only pile up behind one that has not started, until queuing blocks.
    if (streams_[index]->kernel() == PollingStream::Kernel::not_started) {
      return {nullptr, true};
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
