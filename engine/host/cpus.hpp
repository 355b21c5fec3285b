#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace xferplan::detail {

struct Cpus {
  /// In rising order, never empty. Those that the process started with, as far as that can be known, since a
  /// thread may be bound to one core of a process that owns many.
  std::vector<int> allowed;
  /// How many threads may be busy at once: at least 1, and within both `allowed` and the cgroup's quota.
  unsigned budget = 1;
  /// OpenMP binds threads, and only one core could be found.
  bool is_held_by_openmp = false;
};

inline constexpr const char* kOpenMpAdvice =
    "OpenMP binds this process's threads, and only one of its cores is known; set OMP_PROC_BIND=false, or "
    "load "
    "xferplan before the library that uses OpenMP";

/// Whether the environment tells an OpenMP runtime to bind threads, which binds the main thread too.
[[nodiscard]] bool openmp_binds_threads();

[[nodiscard]] Cpus usable_cpus();

/// The CPUs of `allowed` on the node. All of `allowed` if the node is negative or unknown, or has none of
/// them.
[[nodiscard]] std::vector<int> cpus_near(int numa_node, const std::vector<int>& allowed);

/// Best effort: on failure the thread keeps its affinity.
void confine_this_thread(const std::vector<int>& cpus) noexcept;

/// Best effort: asks Linux to run this thread as soon as it wakes, even on a busy core. It gets no more CPU
/// time.
void ask_for_prompt_wakeups() noexcept;

/// Best effort: asks that the whole pages in the range come from the node when they are first touched.
void prefer_numa_node(void* memory, std::size_t bytes, int numa_node) noexcept;

/// Such as "AMD EPYC (family 25 model 1)". Virtual machines give different CPUs one name, hence the numbers.
[[nodiscard]] std::string cpu_model();

}  // namespace xferplan::detail
