#pragma once

#include <cstdint>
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

/// How kernels use a buffer.
struct KernelAccess {
  double fraction = 1;       ///< How much of it one pass touches, in long runs.
  std::uint64_t passes = 1;  ///< How many passes there are.
};

/// The two ways to give kernels access to a host buffer. Both times include the kernels' accesses.
struct MapAdvice {
  double map_seconds = 0;   ///< Pin it, unless it is pinned, and work on it in place.
  double copy_seconds = 0;  ///< Copy all of it once, and work on the device's copy.
  bool map = false;         ///< Whether mapping is the faster.
};

/// Plans for a profile's machine. Needs no GPU, reads no environment, and is safe from many threads.
class XFERPLAN_API Planner {
 public:
  /// Throws Error: invalid_argument.
  explicit Planner(Profile profile, const Limits& limits = {});

  /// Allocates nothing. Throws Error: invalid_argument for a bad shape, out_of_range past 256 TiB.
  [[nodiscard]] Plan plan(const Request& request) const;

  /// The same choice, with what lost and why.
  [[nodiscard]] Explanation explain(const Request& request) const;

  /// For kernels that read the request's buffer, if it goes up, or that write it. Throws Error.
  [[nodiscard]] MapAdvice map_or_copy(const Request& request, const KernelAccess& access) const;

  [[nodiscard]] const Profile& profile() const noexcept;

  /// For the library's own use.
  [[nodiscard]] const detail::Model& model() const noexcept { return *model_; }

 private:
  std::shared_ptr<const detail::Model> model_;
};

}  // namespace xferplan
