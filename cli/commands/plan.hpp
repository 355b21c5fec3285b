#pragma once

#include <cstdint>
#include <string>
#include <xferplan/planner.hpp>

#include "cli/command.hpp"
#include "cli/profile_choice.hpp"

namespace xferplan::cli {

struct PlanResult {
  ProfileSource source;
  std::uint64_t reuse = 1;
  Explanation explanation;
  bool explain = false;  ///< Whether to render more than the plan.
};

[[nodiscard]] Command plan_command();
[[nodiscard]] std::string to_text(const PlanResult& result);
[[nodiscard]] std::string to_json(const PlanResult& result);

}  // namespace xferplan::cli
