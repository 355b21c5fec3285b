#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace xferplan::detail {

/// The CPUs of `allowed` on the node, from the /sys under `root`. Empty if that does not list the node.
[[nodiscard]] std::optional<std::vector<int>> cpus_on_node(int numa_node, const std::vector<int>& allowed,
                                                           const std::filesystem::path& root);

/// cpus_near(), by the /sys under `root`.
[[nodiscard]] std::vector<int> cpus_near(int numa_node, const std::vector<int>& allowed,
                                         const std::filesystem::path& root);

}  // namespace xferplan::detail
