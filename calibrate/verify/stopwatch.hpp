#pragma once

#include <array>
#include <optional>
#include <vector>
#include <xferplan/copy_shapes.hpp>

#include "calibrate/fixture/cold_pool.hpp"
#include "calibrate/verify/case_generator.hpp"
#include "planner/cost/costs.hpp"

namespace xferplan::detail {

/// One copy, timed through completion.
struct Lap {
  Plan plan;
  double seconds = 0;
};

/// Copies cases through the public calls, between buffers that are not in cache. For the thread that
/// made it.
class Stopwatch : Immovable {
 public:
  /// Pageable buffers rotate through `pool_bytes`. Throws Error.
  Stopwatch(Context& context, std::size_t pool_bytes);

  [[nodiscard]] std::size_t largest_extent() const { return pool_bytes_ / 4; }

  /// Copies back to back, by the plan or else as the planner chooses. Returns at least one lap, and leaves
  /// out those that ran while the workers were still settling.
  [[nodiscard]] std::vector<Lap> take_turn(const CopyCase& copy, const std::optional<Plan>& plan);

 private:
  [[nodiscard]] Lap run(const CopyCase& copy, const Options& options);
  [[nodiscard]] std::byte* device(std::size_t bytes) { return device_.data() + device_rotation_.next(bytes); }

  Context& context_;
  Driver& driver_;
  const std::size_t pool_bytes_;
  const DeviceScope scope_;
  const DeviceBuffer device_;
  Rotation device_rotation_;
  std::array<std::optional<ColdPool>, kMeasuredMemories> pools_;
  std::vector<Copy> pieces_;
};

}  // namespace xferplan::detail
