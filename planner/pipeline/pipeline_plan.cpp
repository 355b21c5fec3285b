#include <fmt/format.h>

#include <xferplan/pipeline.hpp>

#include "base/size_text.hpp"
#include "planner/pipeline/pipeline_model.hpp"

namespace xferplan {

PipelinePlan plan_pipeline(const Planner& planner, const PipelineRequest& request) {
  const detail::Model& model = planner.model();
  return detail::PipelineModel(model, request).choose(model.costs().budget.share_bytes());
}

std::string to_string(const PipelinePlan& plan) {
  using detail::format_seconds;
  using detail::format_size;
  std::string text = fmt::format("pipeline (chunk {}, depth {}, streams {}), kernels at {}",
                                 format_size(plan.settings.chunk_bytes), plan.settings.depth,
                                 plan.settings.streams, detail::format_rate(plan.compute_bytes_per_second));
  if (plan.bytes > 0) {
    text = fmt::format("{} {}, predicted {}, serial {}", format_size(plan.bytes), text,
                       format_seconds(plan.predicted_seconds), format_seconds(plan.serial_seconds));
  }
  if (plan.fallback != Fallback::none) {
    text += fmt::format(", fallback: {}", to_string(plan.fallback));
  }
  return text;
}

}  // namespace xferplan
