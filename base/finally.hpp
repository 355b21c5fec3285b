#pragma once

#include <utility>

#include "base/immovable.hpp"

namespace xferplan::detail {

/// Runs an action that cannot throw when the scope ends.
template <typename Action>
class Finally : Immovable {
 public:
  explicit Finally(Action action) : action_(std::move(action)) {}
  ~Finally() { action_(); }

 private:
  Action action_;
};

}  // namespace xferplan::detail
