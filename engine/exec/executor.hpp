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

  [[nodiscard]] Plan decide(const std::optional<Allowance>& allowance) const;
  void do_without(const Shortage& shortage);
  void copy();
  [[nodiscard]] std::optional<Shortage> acquire(Grant& grant);
  [[nodiscard]] std::optional<Shortage> execute(Grant& grant);

  // Checks that apply to every route, before its executor acquires anything.

  [[nodiscard]] std::optional<Shortage> check_memory() const;
  [[nodiscard]] std::optional<Shortage> check_back_offs();
  [[nodiscard]] std::optional<Shortage> check_workers();

  void wake_workers();
  /// The BackOff that should be told this plan's time, or null.
  [[nodiscard]] BackOff* back_off_to_tell(const Grant& grant) const;

  CopyCall call_;
  CallOptions options_;
  Task task_;
  bool only_direct_ = false;
  Fallback fallback_ = Fallback::none;
  Plan plan_;

  unsigned sleeping_workers_ = 0;         ///< How many workers the first plan would have had to wake.
  BackOff* wants_direct_time_ = nullptr;  ///< The BackOff that asked for CUDA's call to be timed.
};

}  // namespace xferplan::detail
