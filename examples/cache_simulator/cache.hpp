#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

// A cache of 1 MiB that evicts the least recently used line of a set.
inline constexpr unsigned kLineBytes = 64;
inline constexpr unsigned kWays = 16;
inline constexpr unsigned kSets = 1024;

using Address = std::uint64_t;
inline constexpr Address kNoLine = ~Address{0};

/// Runs addresses through `lines`, which holds each set's kWays lines, newest first, and writes each set's
/// hits. All three are device memory.
[[nodiscard]] cudaError_t queue_accesses(Address* lines, const void* addresses, std::size_t count, void* hits,
                                         cudaStream_t stream);
