#pragma once

#include "planner/routes/route.hpp"

namespace xferplan::detail {

/// The width of the rows and pieces with which calibration measures polled shapes.
inline constexpr std::size_t kPolledShapeWidth = 4 * kKiB;

/// A polled plan with these threads and stores, in the slots that calibration measures it with.
[[nodiscard]] Plan polled_plan(const Request& request, std::size_t packed_bytes, unsigned threads,
                               Store store, std::size_t share_bytes = kFullShareBytes);

}  // namespace xferplan::detail
