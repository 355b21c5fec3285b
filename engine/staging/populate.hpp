#pragma once

#include <span>

#include "engine/staging/worker_pool.hpp"

namespace xferplan::detail {

/// Has `threads` threads fault in ranges that are about to be written, as one chunk each. There are at most
/// kMaxSlots `starts`. Each range has `range_bytes`, except that the last ends at `bytes` in total.
void begin_populating(SliceQueue& slices, unsigned threads, std::span<const Block> starts,
                      std::size_t range_bytes, std::size_t bytes);

/// As begin_populating(), but the caller helps and waits for the end. It must hold `channel`.
void populate_in_parallel(WorkerPool& workers, std::size_t channel, unsigned threads,
                          std::span<const Block> starts, std::size_t range_bytes, std::size_t bytes);

}  // namespace xferplan::detail
