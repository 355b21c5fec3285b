#pragma once

#include <cstddef>
#include <xferplan/plan.hpp>

namespace xferplan::detail {

/// The slots, streams and threads that a staged plan was granted, which may be less than it asked for.
struct Allowance {
  std::size_t chunk_bytes = 0;
  unsigned slots = 0;
  unsigned streams = 0;
  unsigned threads = 0;
  Fallback lack = Fallback::none;  ///< What was short, if Plan::fallback should report it.

  [[nodiscard]] static Allowance all_of(const Plan& plan) {
    return {plan.chunk_bytes, plan.slots, plan.streams, plan.threads};
  }
  bool operator==(const Allowance&) const = default;
};

}  // namespace xferplan::detail
