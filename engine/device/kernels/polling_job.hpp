#pragma once

// What the host and a polling kernel share. Device code includes this file, so it keeps to C++17.

#include <array>
#include <cstddef>
#include <cstdint>

namespace xferplan::detail {

/// How many slices can be between the host and the kernel at once.
inline constexpr std::size_t kMostPositions = 256;

/// The sequence number of the last slice that each side has finished with at one position of the ring.
struct alignas(64) PositionFlags {
  std::uint64_t host = 0;
  std::uint64_t gpu = 0;
};

/// Pinned memory that belongs to one stream for good, so that a late kernel can disturb no other stream's.
/// Each word has one writer, and only ever rises.
struct PollingFlags {
  /// Launches up to this one are revoked.
  alignas(64) std::uint64_t revoked = 0;
  /// Twice the latest launch that has checked in, plus 1 once its blocks have left for good.
  alignas(64) std::uint64_t state = 0;
  std::array<PositionFlags, kMostPositions> positions{};
};

/// What the blocks of one launch share, in device memory. All zero at its start.
struct PollingCounters {
  std::uint32_t next_slice = 0;
  std::uint32_t arrivals = 0;
  /// How many blocks have joined and not left. The last to leave closes it to those that start later.
  std::uint32_t members = 0;
  /// The first block's answer from the host: 0 until it has one.
  std::uint32_t verdict = 0;
};

/// One launch of a polling kernel. Slice i has the sequence number first_sequence + i, and passes through
/// position i % positions.
struct PollingJob {
  std::uintptr_t flags = 0;
  /// Two PollingCounters. Each launch uses one, and clears the other.
  std::uintptr_t counters = 0;
  std::uint64_t launch = 0;
  std::uint64_t first_sequence = 0;
  std::uint32_t blocks = 1;
  std::uint32_t block_threads = 1024;
  /// A block leaves after so many polls in vain, which take a microsecond or more each.
  std::uint32_t patience = 1U << 15U;

  bool up = true;
  std::size_t bytes = 0;
  std::uint32_t slice_bytes = 0;
  std::uint32_t slices = 0;
  std::uint32_t positions = 1;
  std::uint32_t positions_in_slot = 1;
  std::array<std::uintptr_t, 32> slots{};
};

}  // namespace xferplan::detail
