#pragma once

#include <cstdint>
#include <limits>
#include <utility>

#include "planner/shape/strided.hpp"

namespace xferplan::detail {

/// cudaDevAttrMaxPitch, on every GPU that CUDA 12 supports.
inline constexpr std::ptrdiff_t kMaxPitch = std::numeric_limits<std::int32_t>::max();

/// Whether CUDA's 2-D call can step runs of this width along the axis.
constexpr bool fits_rows(std::size_t width, const Dimension& axis) {
  const auto fits = [&](std::ptrdiff_t stride) {
    return std::cmp_greater_equal(stride, width) && stride <= kMaxPitch;
  };
  return fits(axis.dst_stride) && fits(axis.src_stride) && axis.count <= static_cast<std::size_t>(kMaxPitch);
}

/// A shape as CUDA's own calls can take it: one box at each place.
struct Boxes {
  Dimension rows;
  Dimension layers;
  Strided places;  ///< Its width is that of a row.
};

/// Takes the fewest calls that the shape's axes allow.
[[nodiscard]] Boxes as_boxes(const Strided& shape);

}  // namespace xferplan::detail
