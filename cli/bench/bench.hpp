#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/bench/comparison.hpp"
#include "cli/common/profile_choice.hpp"
#include "cli/common/session.hpp"

namespace xferplan::cli {

struct BenchArguments {
  std::vector<std::string> size_words;
  std::vector<Direction> directions{Direction::up, Direction::down};
  bool has_direction = false;
  std::optional<std::string> soak;
  std::optional<std::uint64_t> seed;
  bool chunks = false;
  ShapeFlags shape_flags;
  ProfileChoice choice;
};

struct BenchResult {
  ProfileSource source;
  int device = 0;
  std::string gpu;      ///< The one that ran, which a named profile need not describe.
  bool chunks = false;  ///< Whether the rows differ in their number of calls.
  std::optional<ShapeSpec> shape;
  std::vector<ComparisonResult> rows;
};

/// "up", "down" or "both". Throws Error.
[[nodiscard]] std::vector<Direction> parse_directions(const std::string& text);

/// Prints the result.
void bench_or_soak(BenchArguments arguments, const Session& session);

[[nodiscard]] std::string to_text(const BenchResult& result);
[[nodiscard]] std::string to_json(const BenchResult& result);

}  // namespace xferplan::cli
