#include "engine/staging/scratch_pool.hpp"

#include <algorithm>
#include <bit>
#include <xferplan/error.hpp>

#include "engine/staging/ring.hpp"

namespace xferplan::detail {

std::shared_ptr<std::byte> ScratchPool::take(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  auto found = std::find_if(buffers_.begin(), buffers_.end(),
                            [&](const Buffer& it) { return !it.lent && it.bytes >= bytes; });
  if (found == buffers_.end()) {
    // With powers of two, the buffers left behind by a growing demand total less than the latest one.
    const std::size_t rounded = std::min(std::bit_ceil(std::max(bytes, kMiB)), unallocated_bytes_);
    if (rounded < bytes || Clock::now() < retry_at_) {
      return nullptr;
    }
    found = buffers_.emplace(buffers_.end());
    try {
      *found = {static_cast<std::byte*>(driver_.allocate(rounded)), rounded};
    } catch (const Error&) {
      buffers_.pop_back();
      retry_at_ = Clock::now() + kRetrySetUpAfter;
      return nullptr;
    }
    unallocated_bytes_ -= rounded;
  }
  found->lent = true;
  lock.unlock();
  return {found->data, [this, found](std::byte* /*data*/) {
            const std::scoped_lock returning(mutex_);
            found->lent = false;
          }};
}

void ScratchPool::free() noexcept {
  for (const Buffer& buffer : buffers_) {
    driver_.free(buffer.data);
  }
}

}  // namespace xferplan::detail
