#pragma once

#include <filesystem>
#include <fstream>
#include <vector>

#include "cli/doctor/system.hpp"

namespace xferplan::cli {

/// The first word or number of a file.
template <typename Value>
Fact<Value> read_fact(const std::filesystem::path& file) {
  Value value{};
  return std::ifstream(file) >> value ? Fact<Value>(value) : std::nullopt;
}

/// Reads /proc and /sys under `root`, for a process that may use the `allowed` CPUs. Set `system.gpu_node`
/// first.
void read_host(const std::filesystem::path& root, const std::vector<int>& allowed, System& system);

}  // namespace xferplan::cli
