#pragma once

#include <algorithm>

#include "planner/shape/strided.hpp"

namespace xferplan::detail {

/// Runs of one width at a constant stride.
struct Line {
  std::uintptr_t dst = 0;
  std::uintptr_t src = 0;
  std::size_t width = 0;
  Dimension rows;
};

/// Visits bytes [first, first + bytes) of the packed order: whole runs along axis 0, and any part of a run
/// as a line of its own.
template <typename Visit>
void for_each_line(const Strided& shape, std::size_t first, std::size_t bytes, Visit&& visit) {
  const Dimension inner = shape.rank > 0 ? shape.axes[0] : Dimension{};
  std::array<std::size_t, kMaxDimensions> index{};
  std::size_t run = first / shape.width;
  for (unsigned axis = 0; axis < shape.rank; ++axis) {
    index[axis] = run % shape.axes[axis].count;
    run /= shape.axes[axis].count;
  }
  for (std::size_t column = first % shape.width; bytes > 0; column = 0) {
    Line line{shape.dst + column, shape.src + column, std::min(shape.width - column, bytes), inner};
    for (unsigned axis = 0; axis < shape.rank; ++axis) {
      line.dst = stepped(line.dst, shape.axes[axis].dst_stride, index[axis]);
      line.src = stepped(line.src, shape.axes[axis].src_stride, index[axis]);
    }
    line.rows.count = line.width < shape.width ? 1 : inner.count - index[0];
    if (line.rows.count * line.width > bytes) {
      line.rows.count = bytes / line.width;
    }
    visit(line);
    bytes -= line.rows.count * line.width;
    index[0] += line.rows.count;
    for (unsigned axis = 0; axis + 1 < shape.rank && index[axis] == shape.axes[axis].count; ++axis) {
      index[axis] = 0;
      ++index[axis + 1];
    }
  }
}

}  // namespace xferplan::detail
