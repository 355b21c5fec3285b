#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/common/session.hpp"
#include "cli/common/profile_choice.hpp"
#include "cli/bench/comparison.hpp"

namespace xferplan::cli {

struct BenchResult {
  ProfileSource source;
  int device = 0;
  std::string gpu;      ///< The one that ran, which a named profile need not describe.
  bool chunks = false;  ///< Whether the rows differ in their number of calls.
  std::optional<ShapeSpec> shape;
  std::vector<ComparisonResult> rows;
};

[[nodiscard]] Command bench_command();
[[nodiscard]] std::string to_text(const BenchResult& result);
[[nodiscard]] std::string to_json(const BenchResult& result);

}  // namespace xferplan::cli
