#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <xferplan/planner.hpp>

#include "cli/common/session.hpp"
#include "cli/common/profile_choice.hpp"
#include "cli/common/shape_spec.hpp"

namespace xferplan::cli {

struct MapOrCopy {
  KernelAccess access;
  MapAdvice advice;
};

struct PlanResult {
  ProfileSource source;
  std::uint64_t reuse = 1;
  Explanation explanation;
  bool explain = false;  ///< Whether to render more than the plan.
  std::optional<ShapeSpec> shape = std::nullopt;
  std::optional<MapOrCopy> map_or_copy = std::nullopt;
};

[[nodiscard]] Command plan_command();
[[nodiscard]] std::string to_text(const PlanResult& result);
[[nodiscard]] std::string to_json(const PlanResult& result);

}  // namespace xferplan::cli
