#pragma once

#include <string>
#include <xferplan/pipeline.hpp>

#include "cli/common/session.hpp"
#include "cli/common/profile_choice.hpp"

namespace xferplan::cli {

struct PipelineResult {
  ProfileSource source;
  std::size_t result_bytes = 0;
  PipelinePlan plan;
};

/// Gives `plan` the flag --compute, with which it plans a pipeline instead of a copy.
[[nodiscard]] Command with_overlap(Command plan);
[[nodiscard]] std::string to_text(const PipelineResult& result);
[[nodiscard]] std::string to_json(const PipelineResult& result);

}  // namespace xferplan::cli
