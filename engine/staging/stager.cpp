#include "engine/staging/stager.hpp"

#include <algorithm>
#include <bit>

namespace xferplan::detail {
namespace {

/// One call starts no further segment after this long, which keeps its set-up under 10 ms.
constexpr std::chrono::microseconds kSetUpAllowance{3500};

/// When the ring is short, smaller chunks in this many slots beat larger ones in fewer.
constexpr std::size_t kFewestSlots = 4;

static_assert(kLanes * Lane::kFlagBytes <= kMinSlotBytes, "all flags fit in one slot");

}  // namespace

Stager::Stager(Driver& driver, const Placement& placement)
    : driver_(driver),
      budget_(placement.budget),
      ring_(driver, budget_.pinned_bytes, placement.numa_node),
      workers_(budget_.threads, placement.cpus) {}

bool Stager::attach_flags() {
  if (has_flags_) {
    return true;
  }
  const std::scoped_lock lock(attaching_);
  if (!has_flags_) {
    ring_.grow(1, kMinSlotBytes, Clock::time_point::max());
    flags_.emplace(ring_.take(1, 1, kMinSlotBytes));
    if (flags_->slots().empty()) {
      return false;
    }
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      lanes_[lane].attach(flags_->slots().front().at(lane * Lane::kFlagBytes));
    }
    has_flags_ = true;
  }
  return true;
}

void Stager::prepare() {
  workers_.start(budget_.threads - 1);
  if (attach_flags()) {
    ring_.grow(budget_.pinned_bytes / kMinSlotBytes, kMinSlotBytes, Clock::time_point::max());
    if (const auto lane = take_lane(kMaxStreams)) {
      free_lanes_ |= 1U << *lane;
    }
  }
}

std::optional<std::size_t> Stager::take_lane(unsigned streams) {
  std::uint32_t free = free_lanes_;
  do {
    if (free == 0) {
      return std::nullopt;
    }
  } while (!free_lanes_.compare_exchange_weak(free, free & (free - 1)));
  const auto lane = static_cast<std::size_t>(std::countr_zero(free));
  try {
    lanes_[lane].refresh_flags();
    lanes_[lane].open_streams(driver_, streams);
  } catch (const std::exception&) {
    free_lanes_ |= 1U << lane;
    return std::nullopt;
  }
  return lane;
}

Ring::Lease Stager::take_slots(Plan& plan, Clock::time_point deadline) {
  // Half of what is left, so that there is some for whoever comes next.
  const std::size_t share =
      std::min(ring_.unlent_bytes() / 2, plan.slots * round_up(plan.chunk_bytes, kMinSlotBytes));
  for (std::size_t chunk_bytes = plan.chunk_bytes;; chunk_bytes = round_up(chunk_bytes / 2, kMinSlotBytes)) {
    const bool smallest = chunk_bytes <= kMinSlotBytes;
    const std::size_t count =
        std::min<std::size_t>(divide_up(share, round_up(chunk_bytes, kMinSlotBytes)), kMaxSlots);
    const std::size_t at_least = std::min<std::size_t>(plan.slots, smallest ? 2 : kFewestSlots);
    if (count >= at_least) {
      ring_.grow(count, chunk_bytes, deadline);
      Ring::Lease lease = ring_.take(count, at_least, chunk_bytes);
      if (!lease.slots().empty()) {
        if (chunk_bytes != plan.chunk_bytes || lease.slots().size() != plan.slots) {
          plan.fallback = Fallback::pinned_memory;
        }
        plan.chunk_bytes = chunk_bytes;
        plan.slots = static_cast<unsigned>(lease.slots().size());
        plan.streams = std::min(plan.streams, plan.slots);
        return lease;
      }
    }
    if (smallest) {
      return {};
    }
  }
}

std::unique_ptr<Stager::Seat> Stager::reserve(Plan& plan) {
  const Clock::time_point deadline = Clock::now() + kSetUpAllowance;
  if (!attach_flags()) {
    return nullptr;
  }
  if (const unsigned threads = 1 + workers_.start(plan.threads - 1); threads < plan.threads) {
    plan.threads = threads;
    plan.fallback = Fallback::threads;
  }
  Ring::Lease slots = take_slots(plan, deadline);
  const auto lane = slots.slots().empty() ? std::nullopt : take_lane(plan.streams);
  return lane ? std::make_unique<Seat>(*this, *lane, std::move(slots)) : nullptr;
}

void Stager::release() noexcept {
  for (const Lane& lane : lanes_) {
    for (StreamHandle stream : lane.streams()) {
      drain(driver_, stream);
      driver_.destroy_stream(stream);
    }
  }
  ring_.unpin();
}

}  // namespace xferplan::detail
