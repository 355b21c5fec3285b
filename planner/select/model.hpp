#pragma once

#include <xferplan/planner.hpp>

#include "planner/routes/route.hpp"
#include "planner/select/allowance.hpp"
#include "planner/select/shape_memo.hpp"

namespace xferplan::detail {

/// Chooses among the routes for one profile and budget. Safe from many threads.
class Model {
 public:
  Model(Profile profile, const Budget& budget)
      : profile_(std::move(profile)), planning_{.costs = Costs(profile_.data(), budget)} {}

  [[nodiscard]] Plan plan(const Task& task) const;
  [[nodiscard]] Explanation explain(const Task& task) const;

  /// The route's best plan, if the planner could choose that route at all.
  [[nodiscard]] std::optional<Plan> plan_by(const Task& task, Route route) const;

  /// CUDA's own call, as a plan.
  [[nodiscard]] Plan direct(const Task& task) const;

  /// The route and settings of `given` for this request, cut to the budget. Throws Error: invalid_argument.
  [[nodiscard]] Plan adopt(const Task& task, const Plan& given) const;

  /// The plan cut to the allowance, and predicted anew. Unless it was `given`, fewer threads or other stores
  /// may then suit it better.
  [[nodiscard]] Plan fitted(const Task& task, Plan plan, const Allowance& allowance, bool given) const;

  /// The size from which a copy that follows a pause is worth classifying and planning.
  [[nodiscard]] std::size_t examine_after_idle_from(bool may_poll) const;

  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] const Costs& costs() const { return planning_.costs; }

 private:
  [[nodiscard]] Plan choose(const Task& task, Losers losers) const;
  /// As choose(), but returns the cached plan of a recent shape.
  [[nodiscard]] Plan recall(const Task& task) const;
  /// Roughly what the best plan would take if the memory were pageable.
  [[nodiscard]] double pageable_seconds(Request request) const;
  /// Adds the baseline and the advice on pinning.
  [[nodiscard]] Plan completed(const Task& task, Plan plan, double baseline_seconds) const;

  Profile profile_;
  PlanningData planning_;
  ShapeMemo shapes_;
};

}  // namespace xferplan::detail
