#pragma once

#include <cstddef>
#include <vector>

namespace xferplan::detail {

/// One measurement: the median time for a size.
struct Point {
  std::size_t bytes = 0;
  double seconds = 0;
};

/// latency + size / bandwidth, from `from_bytes` to the start of the next segment.
struct Segment {
  std::size_t from_bytes = 0;
  double latency_seconds = 0;
  double seconds_per_byte = 0;
};

/// Time against size. Segments need not meet, because real paths have cliffs.
struct Curve {
  std::vector<Segment> segments;  ///< Not empty, in rising order, the first from 0.
  double error = 0;               ///< The fit's root-mean-square relative error, sampling noise included.
  std::vector<Point> measured;    ///< What was fitted, in rising order.

  [[nodiscard]] const Segment& segment_at(std::size_t bytes) const {
    const Segment* segment = &segments.back();
    while (segment->from_bytes > bytes) {
      --segment;
    }
    return *segment;
  }

  [[nodiscard]] double seconds(std::size_t bytes) const {
    const Segment& segment = segment_at(bytes);
    return segment.latency_seconds + segment.seconds_per_byte * static_cast<double>(bytes);
  }
};

}  // namespace xferplan::detail
