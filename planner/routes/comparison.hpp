#pragma once

#include <optional>
#include <string>
#include <vector>
#include <xferplan/planner.hpp>

#include "planner/cost/staging_model.hpp"

namespace xferplan::detail {

struct Estimate {
  Plan plan;
  double error = 0;  ///< How wrong the plan's prediction may be, as a fraction.
  /// What it is compared by, in seconds. Lower is better.
  double score = plan.predicted_seconds;
};

/// Where a choice records each plan that it rejects, with the reason. Null unless it is being explained.
using Losers = std::vector<Candidate>*;

/// Gives both scores, and names the winner.
[[nodiscard]] std::string describe_loss(const Estimate& loser, const Estimate& winner, double least_gain);

/// Finds the best of estimates that are offered simplest first.
class Comparison {
 public:
  /// An estimate displaces the best so far only if its score is lower by the fraction `least_gain`.
  explicit Comparison(Losers losers, double least_gain = kNearTie)
      : losers_(losers), least_gain_(least_gain) {}

  void offer(const Estimate& rival) {
    const bool wins = !best_ || clearly_faster(rival.score, best_->score, least_gain_);
    if (losers_ != nullptr && best_) {
      const Estimate& loser = wins ? *best_ : rival;
      losers_->push_back({loser.plan, describe_loss(loser, wins ? rival : *best_, least_gain_)});
    }
    if (wins) {
      best_ = rival;
    }
  }

  [[nodiscard]] const std::optional<Estimate>& best() const { return best_; }

 private:
  Losers losers_;
  double least_gain_;
  std::optional<Estimate> best_;
};

}  // namespace xferplan::detail
