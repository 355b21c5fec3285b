#include "engine/staging/slice_queue.hpp"

namespace xferplan::detail {

void SliceQueue::begin(const HostWork& work) {
  work_ = work;
  slices_in_chunk_ = divide_up(work.chunk_bytes, work.slice_bytes);
  first_ticket_ = limit_.load(std::memory_order_relaxed);
  failure_ = nullptr;
  failed_.store(false, std::memory_order_relaxed);
}

void SliceQueue::open(std::size_t chunk) {
  const std::size_t slices = divide_up(work_.bytes_in(chunk), work_.slice_bytes);
  pending_[chunk % work_.slots.size()].slices.store(slices, std::memory_order_relaxed);
  limit_.store(first_ticket_ + chunk * slices_in_chunk_ + slices, std::memory_order_release);
}

bool SliceQueue::is_done(std::size_t chunk) const {
  return pending_[chunk % work_.slots.size()].slices.load(std::memory_order_acquire) == 0;
}

void SliceQueue::fail(std::exception_ptr error) {
  if (!failed_.exchange(true, std::memory_order_acq_rel)) {
    failure_ = std::move(error);
  }
}

bool SliceQueue::move_slice() noexcept {
  std::uint64_t ticket = next_.load(std::memory_order_relaxed);
  do {
    if (ticket >= limit_.load(std::memory_order_acquire)) {
      return false;
    }
  } while (!next_.compare_exchange_weak(ticket, ticket + 1, std::memory_order_relaxed));

  const std::size_t chunk = (ticket - first_ticket_) / slices_in_chunk_;
  const std::size_t within = (ticket - first_ticket_) % slices_in_chunk_ * work_.slice_bytes;
  const std::size_t bytes = std::min(work_.slice_bytes, work_.bytes_in(chunk) - within);
  std::byte* packed = work_.slot_of(chunk).host + within;
  if (!has_failed()) {
    try {
      work_.side->move(chunk * work_.chunk_bytes + within, bytes, packed);
    } catch (...) {
      fail(std::current_exception());
    }

    fence_streaming_stores();
  }
  // The owner may replace or destroy the work as soon as this count reaches 0.
  pending_[chunk % work_.slots.size()].slices.fetch_sub(1, std::memory_order_release);
  return true;
}

}  // namespace xferplan::detail
