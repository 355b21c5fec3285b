#include "planner/shape/checked_shapes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <xferplan/error.hpp>

#include "base/address.hpp"
#include "base/names.hpp"
#include "base/size_text.hpp"
#include "base/units.hpp"

namespace xferplan::detail {
namespace {

using Namer = std::string (*)(std::size_t dimension);

[[noreturn]] void refuse_size(const std::string& what) {
  throw Error(ErrorCode::out_of_range,
              fmt::format("{} past the limit of {}; check its count and strides for an overflow", what,
                          format_size(kMaxRequestBytes)));
}

/// Whether base + count * step stays within the limit on a request. If so, it is stored.
bool grows_within_limit(std::size_t& total, std::size_t base, std::size_t count, std::size_t step) {
  return !__builtin_mul_overflow(count, step, &total) && !__builtin_add_overflow(total, base, &total) &&
         total <= kMaxRequestBytes;
}

/// Looks for two elements of the destination that share a byte. Arrays seldom interleave their dimensions,
/// and then it takes one step for each.
class OverlapSearch {
 public:
  explicit OverlapSearch(std::size_t width) { reach_[0] = static_cast<std::ptrdiff_t>(width) - 1; }

  /// Takes dimensions in rising order of stride. False if this one makes elements overlap, or may.
  bool add(const Dimension& dimension) {
    // With a stride of 0, no check of the extent has bounded an index's count of rows.
    const Axis axis{static_cast<std::ptrdiff_t>(std::min(dimension.count, kMaxRequestBytes)) - 1,
                    static_cast<std::ptrdiff_t>(magnitude(dimension.dst_stride))};
    for (std::ptrdiff_t steps = 1; steps <= axis.last && steps * axis.stride <= reach_[rank_]; ++steps) {
      if (can_return(steps * axis.stride, rank_)) {
        return false;
      }
    }
    axes_[rank_] = axis;
    reach_[rank_ + 1] = reach_[rank_] + axis.last * axis.stride;
    ++rank_;
    return true;
  }

  [[nodiscard]] bool gave_up() const { return steps_left_ == 0; }

 private:
  struct Axis {
    std::ptrdiff_t last = 0;
    std::ptrdiff_t stride = 0;
  };

  /// Whether steps along the first `rank` axes can reduce `distance` to less than one element's width.
  bool can_return(std::ptrdiff_t distance, std::size_t rank) {  // NOLINT(misc-no-recursion): once an axis.
    if (rank == 0 || gave_up() || --steps_left_ == 0) {
      return true;
    }
    const Axis& axis = axes_[rank - 1];
    const std::ptrdiff_t reach = reach_[rank - 1];
    for (std::ptrdiff_t steps = std::max((distance - reach) / axis.stride, -axis.last);
         steps <= axis.last && steps * axis.stride <= distance + reach; ++steps) {
      const std::ptrdiff_t rest = std::abs(distance - steps * axis.stride);
      if (rest <= reach && can_return(rest, rank - 1)) {
        return true;
      }
    }
    return false;
  }

  std::array<Axis, kMaxDimensions> axes_{};
  /// Entry k is the largest distance between two bytes within the first k axes.
  std::array<std::ptrdiff_t, kMaxDimensions + 1> reach_{};
  std::size_t rank_ = 0;
  /// The exact answer is NP-hard. This many steps take a fraction of a second.
  std::size_t steps_left_ = 10'000'000;
};

/// `shape` has the caller's dimensions as its axes, and `numbers` the caller's number for each.
void check_overlap(const Strided& shape, std::span<const std::size_t> numbers, Namer name) {
  std::array<unsigned, kMaxDimensions> order{};
  const auto stride = [&](unsigned axis) { return magnitude(shape.axes[axis].dst_stride); };
  for (unsigned axis = 0; axis < shape.rank; ++axis) {
    unsigned place = axis;
    for (; place > 0 && stride(order[place - 1]) > stride(axis); --place) {
      order[place] = order[place - 1];
    }
    order[place] = axis;
  }
  OverlapSearch search(shape.run_bytes(Side::dst));
  for (const unsigned axis : std::span(order).first(shape.rank)) {
    Dimension dimension = shape.axes[axis];
    dimension.count = axis + 1 == shape.rank && shape.dst_index ? shape.dst_index.rows : dimension.count;
    if (dimension.count > 1 && !search.add(dimension)) {
      throw Error(
          ErrorCode::invalid_argument,
          fmt::format("the destination {} itself along {}, whose stride is {} bytes; {}",
                      search.gave_up() ? "may overlap" : "overlaps", name(numbers[axis]),
                      dimension.dst_stride,
                      search.gave_up() ? "its dimensions interleave too much to tell, so copy it in parts"
                                       : "make that stride larger than what it steps over"));
    }
  }
}

/// `shape` comes without axes. Its indices, if any, pick along the first dimension.
Strided checked(Strided shape, std::span<const Dimension> dimensions, Namer name) {
  if (shape.width == 0 ||
      std::any_of(dimensions.begin(), dimensions.end(), [](const Dimension& it) { return it.count == 0; })) {
    return {};
  }
  if (shape.width > kMaxRequestBytes) {
    refuse_size("an element or row is");
  }
  std::size_t dst_extent = shape.run_bytes(Side::dst);
  std::size_t src_extent = shape.run_bytes(Side::src);
  std::size_t bytes = std::max(dst_extent, src_extent);
  std::array<std::size_t, kMaxDimensions> numbers{};
  for (std::size_t step = 0; step < dimensions.size(); ++step) {
    // The indexed dimension becomes the last axis.
    const std::size_t number = shape.is_indexed() ? (step + 1) % dimensions.size() : step;
    const Dimension& axis = dimensions[number];
    const bool is_indexed = shape.is_indexed() && number == 0;
    const auto last = [&](const Indices& index) {
      return (is_indexed && index ? index.rows : axis.count) - 1;
    };
    if (!grows_within_limit(bytes, 0, bytes, axis.count) ||
        !grows_within_limit(dst_extent, dst_extent, last(shape.dst_index), magnitude(axis.dst_stride)) ||
        !grows_within_limit(src_extent, src_extent, last(shape.src_index), magnitude(axis.src_stride))) {
      refuse_size(fmt::format("along {}, the copy reaches", name(number)));
    }
    if (axis.count == 1 && !is_indexed) {
      continue;
    }
    if (shape.rank == kMaxDimensions) {
      throw Error(
          ErrorCode::invalid_argument,
          fmt::format("the array has more than {} dimensions with a count above 1; merge some, or copy "
                      "it in parts",
                      kMaxDimensions));
    }
    numbers[shape.rank] = number;
    shape.axes[shape.rank++] = axis;
  }
  check_overlap(shape, numbers, name);
  return ordered_by(shape, Side::dst);
}

std::string name_dimension(std::size_t number) { return fmt::format("dimension {}", number); }

Indices indices_for(const RowIndex& index, std::size_t dimensions, const char* side) {
  if (index.data == nullptr) {
    return {};
  }
  if (dimensions == 0) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("the {} has an index, but the array has no dimension; give the rows as its first", side));
  }
  if (!is_known(index.type) || is_floating(index.type) || size_of(index.type) < sizeof(std::int32_t)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the {}'s indices are of type {}; give integers of 32 or 64 bits", side,
                            name_of(index.type)));
  }
  // With no rows at all, reading the indices finds the first one out of range.
  return {.rows = std::max<std::size_t>(index.rows, 1)};
}

std::ptrdiff_t as_stride(std::size_t pitch) {
  return static_cast<std::ptrdiff_t>(std::min(pitch, kMaxRequestBytes + 1));
}

}  // namespace

Strided checked_strided(const void* dst, const void* src, std::size_t element_bytes,
                        std::span<const Dimension> dimensions) {
  return checked({address_of(dst), address_of(src), element_bytes}, dimensions, name_dimension);
}

Strided checked_array(const void* dst, const ArraySide& dst_side, const void* src, const ArraySide& src_side,
                      std::span<const Dimension> dimensions) {
  if (!is_known(dst_side.type) || !is_known(src_side.type)) {
    throw Error(ErrorCode::invalid_argument,
                "the type of the array's elements is unknown; use a named value");
  }
  return checked(
      without_idle_cast({.dst = address_of(dst),
                         .src = address_of(src),
                         .width = 1,
                         .cast = {dst_side.type, src_side.type},
                         .dst_index = indices_for(dst_side.index, dimensions.size(), "destination"),
                         .src_index = indices_for(src_side.index, dimensions.size(), "source")}),
      dimensions, name_dimension);
}

Strided checked_volume(const void* dst, Pitches dst_pitches, const void* src, Pitches src_pitches,
                       std::size_t width_bytes, std::size_t rows, std::size_t layers) {
  if (const std::size_t pitch = std::min(dst_pitches.row, src_pitches.row);
      width_bytes > pitch && rows > 0 && layers > 0) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the width, {} bytes, is larger than the {}'s pitch, {}; give both in bytes",
                            width_bytes, pitch == dst_pitches.row ? "destination" : "source", pitch));
  }
  const std::array dimensions{Dimension{rows, as_stride(dst_pitches.row), as_stride(src_pitches.row)},
                              Dimension{layers, as_stride(dst_pitches.layer), as_stride(src_pitches.layer)}};
  return checked({address_of(dst), address_of(src), width_bytes}, dimensions,
                 [](std::size_t index) { return std::string(index == 0 ? "the rows" : "the layers"); });
}

}  // namespace xferplan::detail
