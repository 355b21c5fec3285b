#pragma once

#include <array>
#include <optional>
#include <vector>

#include "planner/names.hpp"
#include "planner/profile/profile_data.hpp"
#include "planner/task.hpp"

namespace xferplan::detail {

/// How far a far layout's runs lie apart, beyond their width: each is on a page of its own.
inline constexpr std::size_t kFarGapBytes = 4096;

/// Seconds, and how wrong they may be, as a fraction.
struct Cost {
  double seconds = 0;
  double error = 0;
};

/// Runs of one width, as one side's memory holds them.
struct Runs {
  std::size_t count = 0;
  std::size_t width = 0;
  std::size_t pitch = 0;
  bool aligned = true;

  [[nodiscard]] static Runs of(const Strided& shape, Side side);
};

/// What one way of moving runs costs for each, by width and layout.
class RunCurves {
 public:
  RunCurves() = default;
  /// The curves that differ from `key` in their layout alone.
  RunCurves(const ProfileData& profile, CurveKey key);

  /// Empty if the profile lacks the curves.
  [[nodiscard]] std::optional<Cost> cost(const Runs& runs) const;
  [[nodiscard]] std::optional<Cost> cost(const BatchSizes& batch) const;

 private:
  std::array<const Curve*, kNames<Layout>.size()> curves_{};
};

/// A direction's curves for shapes. What the profile lacks is null or empty.
struct ShapeCosts {
  ShapeCosts(const ProfileData& profile, Direction direction);

  /// For so many threads to pack or unpack runs or a batch, from the thread counts that were measured.
  template <typename Pieces>
  [[nodiscard]] std::optional<Cost> packing_cost(const Pieces& pieces, unsigned threads) const {
    std::optional<Cost> cost;
    for (const auto& [measured_threads, curves] : pack) {
      const std::optional<Cost> measured = curves.cost(pieces);
      if (!measured) {
        continue;
      }
      if (measured_threads > threads) {
        // No faster than more threads were.
        return cost && cost->seconds < measured->seconds ? measured : cost;
      }
      const bool is_last = measured_threads == pack.back().first;
      cost = {measured->seconds * (is_last ? 1.0 : static_cast<double>(measured_threads) / threads),
              measured->error};
      if (measured_threads == threads) {
        break;
      }
    }
    return cost;
  }

  /// CUDA's own calls, on unpinned memory and then on pinned.
  std::array<RunCurves, 2> rows;
  std::array<RunCurves, 2> batch;
  RunCurves kernel;
  RunCurves batch_kernel;
  RunCurves scatter;
  std::vector<std::pair<unsigned, RunCurves>> pack;  ///< By thread count, rising.
  const Curve* mapped;
};

}  // namespace xferplan::detail
