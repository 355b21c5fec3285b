#pragma once

#include <xferplan/plan.hpp>

#include "planner/shape/strided.hpp"

namespace xferplan::detail {

constexpr Side host_side_of(Direction direction) {
  return direction == Direction::up ? Side::src : Side::dst;
}

/// Bytes [first, first + bytes) of a shape's packed order.
struct Part {
  Strided shape;
  std::size_t first = 0;
  std::size_t bytes = 0;
};

/// One of a staged shape's two moves: between the caller's memory, on the host or the device, and the stream
/// of bytes that passes through the slots.
struct PackedMove {
  Strided shape;  ///< The stream's side starts at address 0.
  Side packed_side = Side::dst;
  /// If not 0, the stream holds gaps, and each run starts this far from the last.
  std::size_t packed_pitch = 0;

  /// The move for bytes [offset, offset + bytes) of the stream, when they lie at `address`. It may be empty.
  [[nodiscard]] Part part(std::size_t offset, std::size_t bytes, std::uintptr_t address) const;
};

struct Packing {
  PackedMove host;
  PackedMove device;
  std::size_t packed_bytes = 0;
};

/// Roughly how many times longer a byte of such runs takes a thread than one of a block.
[[nodiscard]] std::size_t packing_effort(std::size_t run_bytes, std::size_t pitch);

/// Whether the source is a rectangle whose gaps can be read: none holds a whole page.
[[nodiscard]] bool has_readable_gaps(const Strided& shape);

/// For Route::staged, or for Route::gaps if the shape has readable gaps.
[[nodiscard]] Packing packing_of(const Strided& shape, Direction direction, Route route, Scatter scatter);

}  // namespace xferplan::detail
