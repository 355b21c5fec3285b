#include <fmt/format.h>

#include <cmath>
#include <xferplan/error.hpp>

#include "planner/select/model.hpp"

namespace xferplan {

MapAdvice Planner::map_or_copy(const Request& request, const KernelAccess& access) const {
  const detail::Task task(request);
  if (!detail::crosses_link(task.direction) || task.memory == Memory::managed ||
      task.form != detail::Form::contiguous) {
    throw Error(
        ErrorCode::invalid_argument,
        "only contiguous host memory can be mapped; ask about a contiguous copy up, for a kernel that "
        "reads, or down, for one that writes");
  }
  if (std::isnan(access.fraction) || access.fraction <= 0 || access.fraction > 1 || access.passes == 0) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("a kernel cannot touch {} of a buffer {} times; give a fraction above 0 and up to 1, "
                    "and 1 pass or more",
                    access.fraction, access.passes));
  }
  const detail::Costs& costs = model_->costs();
  const detail::Curve* mapped = costs.shapes(task.direction).mapped;
  const detail::Curve* on_device = costs.shapes(Direction::device).mapped;
  const detail::Curve* pin = costs.link(task.direction).of(task.memory).pin;
  if (mapped == nullptr || on_device == nullptr || (pin == nullptr && task.memory != Memory::pinned)) {
    throw Error(
        ErrorCode::bad_profile,
        "the profile does not cover kernels on pinned memory; run 'xferplan calibrate' for one that does");
  }
  const auto touched = static_cast<std::size_t>(std::ceil(access.fraction * static_cast<double>(task.bytes)));
  const auto passes = static_cast<double>(access.passes);
  MapAdvice advice{
      .map_seconds = detail::seconds_or_zero(pin, task.bytes) + passes * mapped->seconds(touched),
      .copy_seconds = model_->plan(task).predicted_seconds + passes * on_device->seconds(touched)};
  advice.map = advice.map_seconds < advice.copy_seconds;
  return advice;
}

}  // namespace xferplan
