#pragma once

#include "engine/exec/engine.hpp"
#include "engine/exec/transfer_state.hpp"

namespace xferplan::detail {

/// How a caller wants its copy made.
struct CallOptions {
  StreamHandle stream = nullptr;
  const Options* options = nullptr;
  TransferState* state = nullptr;  ///< Null for a blocking copy.
  Engine* engine = nullptr;        ///< By default, that of the options' context or of the descriptor's GPU.
};

/// One descriptor's way through an engine: planned, then run, by plainer routes if what a plan needs cannot
/// be had.
class CopyExecutor {
 public:
  /// Plans, and writes nothing. Throws Error if a given plan does not suit the descriptor.
  CopyExecutor(const CopyDescriptor& descriptor, const CallOptions& call);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] Engine& engine() const { return *engine_; }

  /// Blocks as plan_and_copy() does, or queues the copy for the order's state. Returns the plan that ran.
  Plan run();

 private:
  [[nodiscard]] const Model& model() const { return engine_->planner().model(); }
  [[nodiscard]] bool is_queued() const { return task_.asynchronous; }
  /// A kernel waits for a free multiprocessor, and unpinning for the whole GPU.
  [[nodiscard]] bool waits_for_gpu() const { return uses_kernels(plan_) || plan_.route == Route::registered; }

  /// Each returns false, having moved nothing, once it has made a plainer plan.
  [[nodiscard]] bool attempt();
  [[nodiscard]] bool run_direct();
  [[nodiscard]] bool run_registered();
  [[nodiscard]] bool run_in_resources(ContextResources& resources);
  [[nodiscard]] bool run_staged(ContextResources& resources, AuxBuffers aux);
  [[nodiscard]] bool get_kernels(ContextResources& resources);
  void run_batch_beside_legacy_stream();

  /// Each makes a plainer plan if the planned one does not suit this moment.
  void avoid_obstacles();
  void heed_back_offs();
  void allow_for_sleep();
  /// Runs the part of a blocking copy that its prediction covers, and tells a BackOff how long it took.
  template <typename Action>
  void watched(Action action);
  [[nodiscard]] double over_baseline_since(Clock::time_point start) const;

  /// Plans again, for a task that has just lost something.
  [[nodiscard]] bool replan(Fallback reason);
  void go_direct(Fallback reason);
  [[nodiscard]] bool block_instead(Fallback reason);
  void await_turn();

  const CopyDescriptor* descriptor_;
  Driver* driver_;
  Engine* engine_;
  CallOptions call_;
  Task task_;
  Plan plan_;
  bool given_;

  bool has_turn_ = false;
  BackOff* asks_for_direct_time_ = nullptr;
  std::optional<StageClock> clock_;  ///< Set if a blocking copy is timed.
};

}  // namespace xferplan::detail
