#pragma once

#include <algorithm>
#include <xferplan/pipeline.hpp>

#include "planner/select/model.hpp"

namespace xferplan::detail {

/// The room for the results of a chunk of this size.
[[nodiscard]] inline std::size_t result_room(const PipelineRequest& request, std::size_t chunk_bytes) {
  return chunk_bytes / request.record_bytes * request.result_bytes_per_record +
         request.result_bytes_per_chunk;
}

/// A chunk's results come back into the slot that its input left from.
[[nodiscard]] inline std::size_t slot_bytes(const PipelineRequest& request, std::size_t chunk_bytes) {
  return round_up(std::max(chunk_bytes, result_room(request, chunk_bytes)), kMinSlotBytes);
}

/// Costs and chooses the settings of one request. The model must outlive it.
class PipelineModel {
 public:
  /// Throws Error: invalid_argument or out_of_range.
  PipelineModel(const Model& model, const PipelineRequest& request);

  /// The best plan whose slots fit in `pinned_bytes`, or one in pageable memory if none does.
  [[nodiscard]] PipelinePlan choose(std::size_t pinned_bytes) const;
  /// The best settings within the chunk size, depth and streams that a running pipeline holds.
  [[nodiscard]] PipelineSettings choose_within(const PipelineSettings& held) const;

  [[nodiscard]] PipelinePlan predict(const PipelineSettings& settings) const;

 private:
  [[nodiscard]] std::size_t most_records(std::size_t slot_limit) const;
  [[nodiscard]] PipelineSettings search(const PipelineSettings& most, std::size_t share_bytes) const;
  [[nodiscard]] unsigned depth_for(std::size_t chunk_bytes, unsigned streams) const;
  [[nodiscard]] double contention_seconds(std::size_t bytes) const;
  /// Starting a kernel after a copy takes about as long as the smallest copy.
  [[nodiscard]] double start_seconds() const { return up_->pinned().seconds(1); }
  [[nodiscard]] double hand_over_seconds() const { return constants_->pipeline_hand_over_us / 1e6; }
  [[nodiscard]] double serial_seconds(std::size_t chunk_bytes, std::size_t total_bytes) const;
  [[nodiscard]] double seconds_for(const PipelinePlan& plan, std::size_t bytes) const;

  const LinkCosts* up_;
  const LinkCosts* down_;
  const Curve* both_ways_;
  const Constants* constants_;
  PipelineRequest request_;
};

}  // namespace xferplan::detail
