#pragma once

#include <cstddef>
#include <xferplan/plan.hpp>

namespace xferplan::detail {

/// What a plan that needs the ring could get of what it asked for.
struct Allowance {
  std::size_t chunk_bytes = 0;
  unsigned slots = 0;
  unsigned streams = 0;
  unsigned threads = 0;
  Fallback lack = Fallback::none;  ///< What was short, if the caller should hear of it.

  [[nodiscard]] static Allowance all_of(const Plan& plan) {
    return {plan.chunk_bytes, plan.slots, plan.streams, plan.threads};
  }
  bool operator==(const Allowance&) const = default;
};

}  // namespace xferplan::detail
