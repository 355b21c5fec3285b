#include "engine/cargo.hpp"

#include "engine/staging/blocking_run.hpp"
#include "engine/staging/populate.hpp"

namespace xferplan::detail {

void stage(const Stager::Seat& seat, const Plan& plan, const Cargo& cargo, DeviceSide* device) {
  const std::span<std::byte> host = cargo.host_range();
  if (plan.direction == Direction::down && plan.memory == Memory::untouched && !host.empty()) {
    const Block start{.host = host.data()};
    populate_in_parallel(seat.workers(), seat.lane_index(), plan.threads, {&start, 1}, host.size(),
                         host.size());
  }
  run_blocking(cargo.driver(), seat, plan, *cargo.host_side(plan), device);
}

}  // namespace xferplan::detail
