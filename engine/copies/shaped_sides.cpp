#include "engine/copies/shaped_sides.hpp"

#include <algorithm>
#include <array>

#include "engine/host/row_loops.hpp"
#include "planner/shape/packing.hpp"

namespace xferplan::detail {

ShapedHost::ShapedHost(const Plan& plan, std::size_t packed_bytes, std::size_t run_bytes, std::size_t pitch)
    : up_(plan.direction == Direction::up),
      store_(plan.store),
      copy_(copy_loop_for(plan)),
      short_runs_(run_bytes < kLongRunBytes),
      packed_bytes_(packed_bytes),
      effort_(packing_effort(run_bytes, pitch)) {}

void ShapedHost::move(std::size_t offset, std::size_t bytes, std::byte* packed) const {
  if (!short_runs_ || store_ == Store::cached) {
    move_runs(offset, bytes, packed, copy_);
  } else if (up_) {
    // Gather short runs in a buffer that fits L1, then write them to the slot as whole cache lines.
    alignas(64) std::array<std::byte, 8 * kKiB> gathered;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (std::size_t done = 0; done < bytes; done += gathered.size()) {
      const std::size_t part = std::min(gathered.size(), bytes - done);
      move_runs(offset + done, part, gathered.data(), copy_cached);
      copy_(packed + done, gathered.data(), part);
    }
  } else {
    move_runs(offset, bytes, packed, copy_cached);
    if (store_ == Store::demoting) {
      demote(packed, bytes);
    }
  }
}

void ShapedDevice::queue(std::size_t offset, std::size_t bytes, const Block& slot, StreamHandle stream) {
  if (plan_.scatter == Scatter::copy_engine) {
    queue_copies(offset, bytes, address_of(slot.host), stream);
  } else if (plan_.scatter == Scatter::in_place) {
    queue_kernel(offset, bytes, slot.device, true, stream);
  } else {
    // Each stream has its own part of the scratch buffer, so stream order prevents early reuse.
    std::byte* const part =
        scratch_ + offset / plan_.chunk_bytes % plan_.streams * round_up(plan_.chunk_bytes, kMinSlotBytes);
    if (plan_.direction == Direction::up) {
      driver_.queue_copy(part, slot.host, bytes, stream);
    }
    queue_kernel(offset, bytes, address_of(part), false, stream);
    if (plan_.direction == Direction::down) {
      driver_.queue_copy(slot.host, part, bytes, stream);
    }
  }
}

}  // namespace xferplan::detail
