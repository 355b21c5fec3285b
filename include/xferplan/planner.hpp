#pragma once

#include <memory>
#include <string>
#include <vector>

#include <xferplan/export.hpp>
#include <xferplan/limits.hpp>
#include <xferplan/plan.hpp>
#include <xferplan/profile.hpp>
#include <xferplan/request.hpp>

namespace xferplan {

namespace detail {
class Model;
}

/// A plan that was considered and not chosen.
struct Candidate {
  Plan plan;
  std::string reason;  ///< Why it lost, for people.
};

struct Explanation {
  Plan plan;
  std::string bottleneck;         ///< What bounds the chosen plan, for people.
  std::vector<Candidate> losers;  ///< Fastest first.
};

/// Plans for a profile's machine. Needs no GPU, reads no environment, and is safe from many threads.
class XFERPLAN_API Planner {
 public:
  /// Throws Error: invalid_argument.
  explicit Planner(Profile profile, const Limits& limits = {});

  /// Allocates nothing. Throws Error: out_of_range, past 256 TiB.
  [[nodiscard]] Plan plan(const Request& request) const;

  /// The same choice, with what lost and why.
  [[nodiscard]] Explanation explain(const Request& request) const;

  [[nodiscard]] const Profile& profile() const noexcept;

  /// For the library's own use.
  [[nodiscard]] const detail::Model& model() const noexcept { return *model_; }

 private:
  std::shared_ptr<const detail::Model> model_;
};

}  // namespace xferplan
