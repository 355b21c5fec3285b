#pragma once

#include "engine/exec/routes/route_executor.hpp"

namespace xferplan::detail {

/// How a caller wants its copy made.
struct CallOptions {
  StreamHandle stream = nullptr;
  const Options* options = nullptr;
  TransferState* state = nullptr;  ///< Null for a blocking copy.
  Engine* engine = nullptr;        ///< By default, that of the options' context or of the descriptor's GPU.
  /// Set if the caller has already waited for the stream's earlier work, to how long that took.
  std::optional<double> waited_seconds = std::nullopt;
};

/// Runs one described copy: decides on a plan, has its route acquire what it needs, decides again after each
/// shortage, and executes. So the returned plan is the one that ran, with its own prediction.
class CopyExecutor {
 public:
  /// Chooses the first plan, and moves no bytes. Throws Error if a given plan does not suit the copy.
  CopyExecutor(const CopyDescriptor& descriptor, const CallOptions& call);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] Engine& engine() const { return *call_.engine; }

  /// Blocks as plan_and_copy() does, or queues the copy. Returns the plan that ran.
  Plan run();

 private:
  [[nodiscard]] const Model& model() const { return engine().planner().model(); }

  /// False for a given plan, and for one without a prediction. Those run whatever the machine's state.
  [[nodiscard]] bool is_planners_choice() const { return !call_.plan_is_given && plan_.baseline_seconds > 0; }

  void decide();
  void do_without(const Shortage& shortage);
  void copy();
  void note_pace() const;
  void log() const;
  [[nodiscard]] std::optional<Shortage> acquire(Grant& grant);
  [[nodiscard]] std::optional<Shortage> execute(Grant& grant);

  // Checks that apply to every route, before its executor acquires anything.

  [[nodiscard]] std::optional<Shortage> check_memory() const;
  [[nodiscard]] std::optional<Shortage> check_gpu() const;
  [[nodiscard]] std::optional<Shortage> check_workers();

  void wake_workers();

  // In executor_learning.cpp.

  /// Now and then replaces the plan by another route's, so that the learner sees what that takes.
  void consider_trial();
  [[nodiscard]] bool can_try(const Plan& plan) const;
  [[nodiscard]] Observation observation() const;
  /// Runs the plan and tells the learner, with its time if that is to be had.
  [[nodiscard]] std::optional<Shortage> execute_observed(const RouteExecutor& route, Grant& grant);
  [[nodiscard]] bool is_to_be_timed() const;
  [[nodiscard]] std::optional<Shortage> execute_timed(const RouteExecutor& route, Grant& grant);

  CopyCall call_;
  CallOptions options_;
  Task task_;
  bool only_direct_ = false;
  Fallback fallback_ = Fallback::none;
  Plan plan_;

  Clock::time_point started_;
  unsigned sleeping_workers_ = 0;        ///< How many workers the first plan would have had to wake.
  CostRecord* record_ = nullptr;         ///< Null if the plan teaches nothing.
  std::optional<double> usual_seconds_;  ///< Set for a trial, to the prediction of the plan that it replaced.
};

}  // namespace xferplan::detail
