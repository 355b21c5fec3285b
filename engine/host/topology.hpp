#pragma once

#include <optional>
#include <vector>
#include <xferplan/limits.hpp>

#include "engine/device/driver.hpp"
#include "planner/cost/budget.hpp"
#include "planner/profile/profile_data.hpp"

namespace xferplan::detail {

/// What a context may use, and where its ring and its workers go.
struct Placement {
  Budget budget;
  int numa_node = -1;
  std::vector<int> cpus;
};

/// One GPU and the part of the machine that this process may use with it.
struct Topology {
  /// Of the current GPU by default. Throws Error: no_device if there is no such GPU.
  [[nodiscard]] static Topology survey(Driver& driver, std::optional<int> device);

  /// The limits, with their defaults, cut to the process's CPUs.
  [[nodiscard]] Placement placement(const Limits& limits) const;

  int device = 0;
  GpuInfo gpu;
  Machine machine;        ///< Its `cpus` is how many threads may run at once.
  std::vector<int> cpus;  ///< The allowed CPUs on the GPU's NUMA node, or all allowed ones if none is there.
  bool is_held_by_openmp = false;  ///< As in Cpus.
};

/// The device, if it exists, or the current one. Throws Error: no_device.
[[nodiscard]] int checked_device(Driver& driver, std::optional<int> device);

}  // namespace xferplan::detail
