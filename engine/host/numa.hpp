#pragma once

#include <filesystem>
#include <vector>

namespace xferplan::detail {

/// cpus_near(), by the /sys under `root`.
[[nodiscard]] std::vector<int> cpus_near(int numa_node, const std::vector<int>& allowed,
                                         const std::filesystem::path& root);

}  // namespace xferplan::detail
