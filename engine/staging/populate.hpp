#pragma once

#include <span>

#include "engine/staging/worker_pool.hpp"

namespace xferplan::detail {

/// Opens, as one chunk each, ranges that are about to be written, for `threads` threads to fault in. They
/// span `bytes` in all: `range_bytes` from each of at most kMaxSlots starts, the last perhaps fewer.
void begin_populating(SliceQueue& slices, unsigned threads, std::span<const Block> starts,
                      std::size_t range_bytes, std::size_t bytes);

/// The same to its end, with the caller as one of the threads, through a channel that it holds.
void populate_in_parallel(WorkerPool& workers, std::size_t channel, unsigned threads,
                          std::span<const Block> starts, std::size_t range_bytes, std::size_t bytes);

}  // namespace xferplan::detail
