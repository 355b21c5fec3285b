#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace xferplan::detail {

struct Cpus {
  /// In rising order, never empty. The main thread's affinity joined with the calling thread's, since the
  /// caller may be bound to one core of a process that owns many.
  std::vector<int> allowed;
  /// How many threads may be busy at once: at least 1, and within both `allowed` and the cgroup's quota.
  unsigned budget = 1;
};

[[nodiscard]] Cpus usable_cpus();

/// The CPUs of `allowed` on the node. All of `allowed` if the node is negative or unknown, or has none of
/// them.
[[nodiscard]] std::vector<int> cpus_near(int numa_node, const std::vector<int>& allowed);

/// Best effort: on failure the thread keeps its affinity.
void confine_this_thread(const std::vector<int>& cpus) noexcept;

/// Best effort: asks that the whole pages in the range come from the node when they are first touched.
void prefer_numa_node(void* memory, std::size_t bytes, int numa_node) noexcept;

/// Such as "AMD EPYC (family 25 model 1)". Virtual machines give different CPUs one name, hence the numbers.
[[nodiscard]] std::string cpu_model();

}  // namespace xferplan::detail
