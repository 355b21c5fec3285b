#pragma once

#include <string>
#include <xferplan/pipeline.hpp>

#include "cli/command.hpp"
#include "cli/profile_choice.hpp"

namespace xferplan::cli {

struct OverlapResult {
  ProfileSource source;
  std::size_t result_bytes = 0;
  PipelinePlan plan;
};

/// Gives `plan` the flag --compute, with which it plans a pipeline instead of a copy.
[[nodiscard]] Command with_overlap(Command plan);
[[nodiscard]] std::string to_text(const OverlapResult& result);
[[nodiscard]] std::string to_json(const OverlapResult& result);

}  // namespace xferplan::cli
