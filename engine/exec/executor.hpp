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

/// Takes one described copy through its other steps. It decides on a plan, has the plan's route acquire what
/// it needs, and decides again after each shortage. So the plan that runs is always the planner's own.
class CopyExecutor {
 public:
  /// Decides, and writes nothing. Throws Error if a given plan does not suit the copy.
  CopyExecutor(const CopyDescriptor& descriptor, const CallOptions& call);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] Engine& engine() const { return *call_.engine; }

  /// Blocks as plan_and_copy() does, or queues the copy. Returns the plan that ran.
  Plan run();

 private:
  [[nodiscard]] const Model& model() const { return engine().planner().model(); }

  [[nodiscard]] Plan decide(const std::optional<Allowance>& allowance) const;
  void do_without(const Shortage& shortage);
  void copy();
  [[nodiscard]] std::optional<Shortage> acquire(Grant& grant);
  [[nodiscard]] std::optional<Shortage> execute(Grant& grant);

  // Reasons against a plan that no route's executor knows of.

  [[nodiscard]] std::optional<Shortage> check_memory() const;
  [[nodiscard]] std::optional<Shortage> check_back_offs();
  [[nodiscard]] std::optional<Shortage> check_workers();

  void wake_workers_for_next_copy() const;
  /// Null unless the plan's time should be reported to one.
  [[nodiscard]] BackOff* back_off_to_tell(const Grant& grant) const;

  CopyCall call_;
  CallOptions options_;
  Task task_;
  bool only_direct_ = false;
  Fallback fallback_ = Fallback::none;
  Plan plan_;

  unsigned sleeping_workers_ = 0;         ///< How many the first plan would have had to wake.
  BackOff* wants_direct_time_ = nullptr;  ///< One that has sent this copy to CUDA's call, to learn its time.
};

}  // namespace xferplan::detail
