#include "planner/shape/checked_shapes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <xferplan/error.hpp>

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
    const Axis axis{static_cast<std::ptrdiff_t>(dimension.count) - 1,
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
  bool can_return(std::ptrdiff_t distance, std::size_t rank) {  // NOLINT(misc-no-recursion): 8 deep at most.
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

void check_overlap(std::size_t width, std::span<const Dimension> dimensions, Namer name) {
  std::array<std::size_t, kMaxDimensions> order{};
  const auto stride = [&](std::size_t index) { return magnitude(dimensions[index].dst_stride); };
  std::size_t rank = 0;
  for (std::size_t index = 0; index < dimensions.size(); ++index) {
    if (dimensions[index].count > 1) {
      std::size_t place = rank++;
      for (; place > 0 && stride(order[place - 1]) > stride(index); --place) {
        order[place] = order[place - 1];
      }
      order[place] = index;
    }
  }
  OverlapSearch search(width);
  for (const std::size_t index : std::span(order).first(rank)) {
    if (!search.add(dimensions[index])) {
      throw Error(
          ErrorCode::invalid_argument,
          fmt::format("the destination {} itself along {}, whose stride is {} bytes; {}",
                      search.gave_up() ? "may overlap" : "overlaps", name(index),
                      dimensions[index].dst_stride,
                      search.gave_up() ? "its dimensions interleave too much to tell, so copy it in parts"
                                       : "make that stride larger than what it steps over"));
    }
  }
}

Strided checked(const void* dst, const void* src, std::size_t width, std::span<const Dimension> dimensions,
                Namer name) {
  if (width == 0 ||
      std::any_of(dimensions.begin(), dimensions.end(), [](const Dimension& it) { return it.count == 0; })) {
    return {};
  }
  if (width > kMaxRequestBytes) {
    refuse_size("an element or row is");
  }
  Strided shape{.dst = reinterpret_cast<std::uintptr_t>(dst),
                .src = reinterpret_cast<std::uintptr_t>(src),
                .width = width};
  std::size_t bytes = width;
  std::size_t dst_extent = width;
  std::size_t src_extent = width;
  for (std::size_t index = 0; index < dimensions.size(); ++index) {
    const Dimension& axis = dimensions[index];
    if (!grows_within_limit(bytes, 0, bytes, axis.count) ||
        !grows_within_limit(dst_extent, dst_extent, axis.count - 1, magnitude(axis.dst_stride)) ||
        !grows_within_limit(src_extent, src_extent, axis.count - 1, magnitude(axis.src_stride))) {
      refuse_size(fmt::format("along {}, the copy reaches", name(index)));
    }
    if (axis.count > 1) {
      shape.axes[shape.rank++] = axis;
    }
  }
  check_overlap(width, dimensions, name);
  return ordered_by(shape, Side::dst);
}

std::ptrdiff_t as_stride(std::size_t pitch) {
  return static_cast<std::ptrdiff_t>(std::min(pitch, kMaxRequestBytes + 1));
}

}  // namespace

Strided checked_strided(const void* dst, const void* src, std::size_t element_bytes,
                        std::span<const Dimension> dimensions) {
  if (dimensions.size() > kMaxDimensions) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("the array has {} dimensions, past the limit of {}; merge some, or copy it in parts",
                    dimensions.size(), kMaxDimensions));
  }
  return checked(dst, src, element_bytes, dimensions,
                 [](std::size_t index) { return fmt::format("dimension {}", index); });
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
  return checked(dst, src, width_bytes, dimensions,
                 [](std::size_t index) { return std::string(index == 0 ? "the rows" : "the layers"); });
}

}  // namespace xferplan::detail
