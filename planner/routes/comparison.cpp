#include "planner/routes/comparison.hpp"

#include <fmt/format.h>

#include "base/size_text.hpp"

namespace xferplan::detail {

std::string describe_loss(const Estimate& loser, const Estimate& winner, double least_gain) {
  const Plan& plan = winner.plan;
  std::string name(name_of(plan.route));
  if (plan.route == loser.plan.route) {
    name = plan.scatter != loser.plan.scatter ? std::string(name_of(plan.scatter))
                                              : fmt::format("{} x {}", plan.threads, name_of(plan.store));
  }
  const std::string scores = fmt::format("scores {} against {} for {}", format_seconds(loser.score),
                                         format_seconds(winner.score), name);
  return loser.score > winner.score ? scores
                                    : fmt::format("{}, and must gain {:.2g}%", scores, 100 * least_gain);
}

}  // namespace xferplan::detail
