#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include <xferplan/planner.hpp>

#include "cli/common/profile_choice.hpp"
#include "cli/common/session.hpp"
#include "cli/common/shape_spec.hpp"

namespace xferplan::cli {

struct PlanArguments {
  std::vector<std::string> size_words;
  Request request;
  ProfileChoice choice;
  bool explain = false;
  ShapeFlags shape_flags;
  std::optional<double> touch;
  std::optional<std::uint64_t> passes;

  // With either of these two, the command plans a pipeline instead of a copy.
  std::optional<double> rate;
  std::optional<std::size_t> result_bytes;
  std::string copy_only_flag;  ///< A flag that was given and that a pipeline refuses, if any.
};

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

[[nodiscard]] PlanResult make_plan(const PlanArguments& arguments, const Session& session);

[[nodiscard]] std::string to_text(const PlanResult& result);
[[nodiscard]] std::string to_json(const PlanResult& result);

}  // namespace xferplan::cli
