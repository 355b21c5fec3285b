#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <xferplan/planner.hpp>

namespace xferplan::cli {

/// How a copy is cut into the rows of a rectangle or the pieces of a batch.
struct ShapeSpec {
  bool is_batch = false;
  std::size_t width = 0;       ///< Of a row or a piece.
  std::size_t host_pitch = 0;  ///< The source's, in a copy that does not cross the link.
  std::size_t device_pitch = 0;

  /// Rounds a size down to whole rows or pieces. Throws Error if that leaves none.
  [[nodiscard]] std::size_t whole_bytes(std::size_t bytes) const;
  [[nodiscard]] std::size_t dst_pitch(Direction way) const {
    return way == Direction::down ? host_pitch : device_pitch;
  }
  [[nodiscard]] std::size_t src_pitch(Direction way) const {
    return way == Direction::down ? device_pitch : host_pitch;
  }
  [[nodiscard]] Shape for_request(Direction way) const {
    return is_batch ? Shape{width} : Shape{width, dst_pitch(way), src_pitch(way)};
  }
};

/// The values of --width, --piece, --pitch and --device-pitch.
struct ShapeFlags {
  /// Empty for a contiguous copy. Throws Error: invalid_argument.
  [[nodiscard]] std::optional<ShapeSpec> spec() const;

  std::optional<std::size_t> width;
  std::optional<std::size_t> piece;
  std::optional<std::size_t> pitch;
  std::optional<std::size_t> device_pitch;
};

/// A cause and a remedy, if the profile has not measured CUDA's call for the request's shape.
[[nodiscard]] std::optional<std::string> missing_curves(const Profile& profile, const Request& request);

}  // namespace xferplan::cli
