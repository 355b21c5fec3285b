#pragma once

#include <string>
#include <xferplan/pipeline.hpp>

#include "cli/plan/plan.hpp"

namespace xferplan::cli {

struct PipelineResult {
  ProfileSource source;
  std::size_t result_bytes = 0;
  PipelinePlan plan;
};

/// What `plan --compute` runs.
[[nodiscard]] PipelineResult make_pipeline_plan(const PlanArguments& arguments, const Session& session);

[[nodiscard]] std::string to_text(const PipelineResult& result);
[[nodiscard]] std::string to_json(const PipelineResult& result);

}  // namespace xferplan::cli
