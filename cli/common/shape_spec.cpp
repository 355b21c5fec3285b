#include "cli/common/shape_spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <xferplan/error.hpp>

#include "base/size_text.hpp"
#include "planner/cost/costs.hpp"

namespace xferplan::cli {

using detail::format_size;

std::size_t ShapeSpec::whole_bytes(std::size_t bytes) const {
  if (bytes < width) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("{} is less than one {} of {}; give the size of the whole copy",
                            format_size(bytes), is_batch ? "piece" : "row", format_size(width)));
  }
  return bytes - bytes % width;
}

std::optional<ShapeSpec> ShapeFlags::spec() const {
  if (width && piece) {
    throw Error(ErrorCode::invalid_argument,
                "a copy cannot be both a rectangle and a batch; drop --width or --piece");
  }
  if (!width && (pitch || device_pitch)) {
    throw Error(ErrorCode::invalid_argument,
                "only a rectangle has a pitch; give its rows' size with --width");
  }
  if (!width && !piece) {
    return std::nullopt;
  }
  const std::size_t bytes = width.value_or(piece.value_or(0));
  const ShapeSpec shape{piece.has_value(), bytes, pitch.value_or(2 * bytes), device_pitch.value_or(bytes)};
  if (const std::size_t least = std::min(shape.host_pitch, shape.device_pitch); least < bytes) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the width, {} bytes, is larger than {}, {}; give both in bytes", bytes,
                            least == shape.host_pitch ? "--pitch" : "--device-pitch", least));
  }
  return shape;
}

std::optional<std::string> missing_curves(const Profile& profile, const Request& request) {
  const detail::Form form = detail::Task(request).form;
  if (form == detail::Form::contiguous || request.direction == Direction::host ||
      request.memory == Memory::managed) {
    return std::nullopt;
  }
  const bool is_batch = form == detail::Form::batch;
  const detail::ShapeCosts costs(profile.data(), request.direction);
  const detail::RunCurves& curves =
      (is_batch ? costs.batch : costs.rows)[request.memory == Memory::pinned ? 1 : 0];
  if (curves.cost(detail::Runs{1, 1, 1})) {
    return std::nullopt;
  }
  return fmt::format(
      "the profile does not cover {} that go {}; run 'xferplan calibrate' for one that does",
      is_batch ? "batches" : "rectangles",
      detail::crosses_link(request.direction) ? to_string(request.direction) : "from device to device");
}

}  // namespace xferplan::cli
