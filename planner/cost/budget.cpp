#include "planner/cost/budget.hpp"

#include <xferplan/error.hpp>

namespace xferplan::detail {

Budget Budget::from(const Limits& limits) {
  if (limits.max_threads == 0U) {
    throw Error(ErrorCode::invalid_argument,
                "the limit on threads is 0, but the calling thread counts as one; use 1 for no workers");
  }
  return {.threads = std::min(limits.max_threads.value_or(kMaxThreads), kMaxThreads),
          .pinned_bytes = limits.max_pinned_bytes.value_or(kDefaultPinnedBytes),
          .scratch_bytes = limits.max_scratch_bytes.value_or(kDefaultScratchBytes)};
}

}  // namespace xferplan::detail
