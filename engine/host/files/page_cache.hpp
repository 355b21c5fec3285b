#pragma once

#include <cstdint>
#include <span>

#include "base/units.hpp"

namespace xferplan::detail {

/// From this size on, checking the page cache costs about 1% of a cached copy.
inline constexpr std::size_t kSmallestReadAheadBytes = 16 * kMiB;

// Both is_cached() functions sample a few pages. A wrong answer affects only speed.

/// Linux says yes for any file that the user neither owns nor may write.
[[nodiscard]] bool is_cached(std::span<const std::byte> mapping);
[[nodiscard]] bool is_cached(int descriptor, std::uint64_t offset, std::size_t bytes);

/// Starts read-ahead for a thread that is about to read this slice of the `total` bytes from `start` on.
void read_ahead(int descriptor, std::uint64_t start, std::size_t total, std::size_t offset,
                std::size_t bytes);

/// The same for a mapping, whose faults alone would read one small window at a time.
void read_ahead(std::span<std::byte> mapping, std::size_t offset, std::size_t bytes);

}  // namespace xferplan::detail
