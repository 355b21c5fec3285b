#include <xferplan/planner.hpp>

#include "planner/select/model.hpp"

namespace xferplan {

Planner::Planner(Profile profile, const Limits& limits)
    : model_(std::make_shared<detail::Model>(std::move(profile), detail::Budget::from(limits))) {}

Plan Planner::plan(const Request& request) const { return model_->plan(request); }

Explanation Planner::explain(const Request& request) const { return model_->explain(request); }

const Profile& Planner::profile() const noexcept { return model_->profile(); }

}  // namespace xferplan
