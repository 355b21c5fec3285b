#pragma once

// Kernels include this file, so it keeps to C++17.

#include <array>
#include <cstddef>
#include <cstdint>
#include <xferplan/shape.hpp>

namespace xferplan::detail {

enum class Side : std::uint8_t { dst, src };

constexpr Side other(Side side) { return side == Side::dst ? Side::src : Side::dst; }

constexpr std::ptrdiff_t stride_of(const Dimension& axis, Side side) {
  return side == Side::dst ? axis.dst_stride : axis.src_stride;
}

constexpr std::size_t magnitude(std::ptrdiff_t stride) {
  return stride < 0 ? -static_cast<std::size_t>(stride) : static_cast<std::size_t>(stride);
}

/// Addresses wrap, so that a negative stride is just an addition.
constexpr std::uintptr_t stepped(std::uintptr_t address, std::ptrdiff_t stride, std::size_t steps) {
  return address + static_cast<std::uintptr_t>(stride) * steps;
}

struct Extent {
  std::uintptr_t lowest = 0;
  std::size_t bytes = 0;
};

/// A copy of runs of `width` bytes, one for each combination of indices. Taken with axis 0 varying fastest,
/// the runs make up the copy's packed order.
struct Strided {
  std::uintptr_t dst = 0;  ///< Of the first run.
  std::uintptr_t src = 0;
  std::size_t width = 0;
  unsigned rank = 0;
  std::array<Dimension, kMaxDimensions> axes{};

  [[nodiscard]] std::size_t runs() const {
    std::size_t count = 1;
    for (unsigned axis = 0; axis < rank; ++axis) {
      count *= axes[axis].count;
    }
    return count;
  }
  [[nodiscard]] std::size_t bytes() const { return width * runs(); }
  [[nodiscard]] std::uintptr_t& origin(Side side) { return side == Side::dst ? dst : src; }
  /// From one run to the next.
  [[nodiscard]] std::size_t pitch(Side side) const {
    return rank == 0 ? width : magnitude(stride_of(axes[0], side));
  }
  [[nodiscard]] Extent extent(Side side) const;
  /// The largest power of two, up to 16, that divides the width and the address of every run.
  [[nodiscard]] std::size_t alignment() const;
};

/// The same copy in the order that walks one side's memory upwards, with neighbouring axes merged.
[[nodiscard]] Strided ordered_by(Strided shape, Side side);

/// The shape with one side replaced by its bytes in packed order, from address 0.
[[nodiscard]] Strided with_packed(Strided shape, Side side);

}  // namespace xferplan::detail
