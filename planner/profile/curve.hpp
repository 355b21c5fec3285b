#pragma once

#include <cstddef>
#include <vector>

namespace xferplan::detail {

/// One measurement: the median time for a size.
struct Point {
  std::size_t bytes = 0;
  double seconds = 0;
};

/// latency + size / bandwidth, from `from_bytes` to the start of the next piece.
struct Piece {
  std::size_t from_bytes = 0;
  double latency_seconds = 0;
  double seconds_per_byte = 0;
};

/// Time against size. Pieces need not meet, because real paths have cliffs.
struct Curve {
  std::vector<Piece> pieces;    ///< Not empty, in rising order, the first from 0.
  double error = 0;             ///< The fit's root-mean-square relative error, sampling noise included.
  std::vector<Point> measured;  ///< What was fitted, in rising order.

  [[nodiscard]] const Piece& piece_at(std::size_t bytes) const {
    const Piece* piece = &pieces.back();
    while (piece->from_bytes > bytes) {
      --piece;
    }
    return *piece;
  }

  [[nodiscard]] double seconds(std::size_t bytes) const {
    const Piece& piece = piece_at(bytes);
    return piece.latency_seconds + piece.seconds_per_byte * static_cast<double>(bytes);
  }
};

}  // namespace xferplan::detail
