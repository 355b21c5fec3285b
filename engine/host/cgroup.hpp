#pragma once

#include <filesystem>

namespace xferplan::detail {

/// `cpus`, cut to the whole CPUs in the tightest quota of this process's cgroup and its ancestors, and at
/// least 1. Reads cgroup v1 and v2 from the /proc and /sys under `root`.
[[nodiscard]] unsigned cpu_budget(unsigned cpus, const std::filesystem::path& root);

/// Whether cpu_budget() finds the groups. If not, there may be a quota that it cannot see.
[[nodiscard]] bool can_see_cpu_quota(const std::filesystem::path& root);

}  // namespace xferplan::detail
