#pragma once

#include <cstddef>
#include <optional>
#include <vector>
#include <xferplan/planner.hpp>

#include "cli/common/session.hpp"

namespace xferplan::cli {

/// How a copy is cut into the rows of a rectangle or the pieces of a batch.
struct ShapeSpec {
  bool is_batch = false;
  std::size_t width = 0;
  std::size_t host_pitch = 0;  ///< The source's, in a copy that does not cross the link.
  std::size_t device_pitch = 0;

  /// The whole pieces within a size. Throws Error if there is none.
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

/// The flags that ask for a shape.
class ShapeFlags {
 public:
  /// They write to this object.
  void add_flags(std::vector<Flag>& flags);
  /// Empty for one block. Throws Error: invalid_argument.
  [[nodiscard]] std::optional<ShapeSpec> spec() const;

 private:
  std::optional<std::size_t> width_;
  std::optional<std::size_t> piece_;
  std::optional<std::size_t> pitch_;
  std::optional<std::size_t> device_pitch_;
};

/// A cause and a remedy, if the profile has not measured CUDA's call for the request's shape.
[[nodiscard]] std::optional<std::string> missing_curves(const Profile& profile, const Request& request);

}  // namespace xferplan::cli
