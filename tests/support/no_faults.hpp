#pragma once

#include "base/immovable.hpp"

namespace xferplan::test {

/// While one lives, its thread is doing the fake GPU's work, and is exempt from injected host faults.
class NoFaults : detail::Immovable {
 public:
  NoFaults() { ++depth; }
  ~NoFaults() { --depth; }

  [[nodiscard]] static bool is_this_thread() { return depth > 0; }

 private:
  static inline thread_local int depth = 0;
};

}  // namespace xferplan::test
