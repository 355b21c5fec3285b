#pragma once

#include <xferplan/plan.hpp>

#include "planner/shape/task.hpp"

namespace xferplan::detail {

constexpr Side host_side_of(Direction direction) {
  return direction == Direction::up ? Side::src : Side::dst;
}

/// Whether the gaps between the source's rows cross the link with them.
enum class Gaps : std::uint8_t { skipped, carried };

/// How many bytes pass through the slots and over the link, which need not be the size of either side.
[[nodiscard]] inline std::size_t packed_bytes(const Task& task, Gaps gaps) {
  return gaps == Gaps::carried ? task.strided.extent(Side::src).bytes : task.bytes + task.batch.padding_bytes;
}

/// Bytes [first, first + bytes) of a shape's packed order.
struct Part {
  Strided shape;
  std::size_t first = 0;
  std::size_t bytes = 0;
};

/// One of a staged shape's two moves: between the packed bytes and the caller's memory, on the host or on the
/// device.
struct PackedMove {
  Strided shape;  ///< Its packed side starts at address 0.
  Side packed_side = Side::dst;
  /// If not 0, the packed bytes include gaps, and each run starts this far from the last.
  std::size_t packed_pitch = 0;

  /// The move for packed bytes [offset, offset + bytes), when they lie at `address`. It may be empty.
  [[nodiscard]] Part part(std::size_t offset, std::size_t bytes, std::uintptr_t address) const;
};

struct Packing {
  PackedMove host;
  PackedMove device;
  std::size_t packed_bytes = 0;
};

/// Roughly how many times longer a thread takes for a byte of such runs than for a contiguous byte.
[[nodiscard]] std::size_t packing_effort(std::size_t run_bytes, std::size_t pitch);

/// Whether the source is a rectangle whose gaps can be read: none holds a whole page.
[[nodiscard]] bool has_readable_gaps(const Strided& shape);

/// Only readable gaps can be carried.
[[nodiscard]] Packing packing_of(const Strided& shape, Direction direction, Gaps gaps, Scatter scatter);

}  // namespace xferplan::detail
