#pragma once

#include <span>

#include "engine/staging/worker_pool.hpp"

namespace xferplan::detail {

/// Faults in memory that is about to be written, on `threads` threads, through a lane that the caller holds.
/// It spans `bytes` in all: `range_bytes` from each of at most kMaxSlots starts, the last perhaps fewer.
void populate_in_parallel(WorkerPool& workers, std::size_t lane, unsigned threads,
                          std::span<const Block> starts, std::size_t range_bytes, std::size_t bytes);

}  // namespace xferplan::detail
