#pragma once

#include <array>
#include <optional>
#include <vector>

#include "calibrate/fixture/cold_pool.hpp"
#include "engine/copies/contiguous.hpp"
#include "engine/exec/engine.hpp"
#include "planner/cost/costs.hpp"

namespace xferplan::detail {

/// How thorough a calibration is.
struct CalibrationSettings {
  bool quick = false;
  double seconds = 0;
  /// Of pageable memory. The other buffers are smaller in proportion.
  std::size_t pool_bytes = 0;

  [[nodiscard]] static CalibrationSettings of(bool quick);
};

/// The buffers and the engine that a calibration measures with. For the thread that made it.
class CalibrationFixture : Immovable {
 public:
  CalibrationFixture(Driver& driver, const Topology& topology, const CalibrationSettings& settings);
  ~CalibrationFixture();

  [[nodiscard]] Driver& driver() const { return driver_; }
  [[nodiscard]] const Budget& budget() const { return engine_.planner().model().costs().budget; }
  [[nodiscard]] bool is_quick() const { return settings_.quick; }
  [[nodiscard]] StreamHandle stream(std::size_t index = 0) const { return streams_.at(index).handle(); }

  /// The largest buffer that host() and device() can give.
  [[nodiscard]] std::size_t largest_bytes() const { return settings_.pool_bytes / 4; }
  /// Sizes from `first` to `last` or largest_bytes(), in steps as fine as the settings allows.
  [[nodiscard]] std::vector<std::size_t> sizes(std::size_t first, std::size_t last = kMaxRequestBytes) const;

  /// A buffer that is not in cache. Throws Error if that kind cannot be had.
  [[nodiscard]] std::byte* host(Memory memory, std::size_t bytes);
  [[nodiscard]] std::byte* device(std::size_t bytes) { return device_.data() + device_rotation_.next(bytes); }
  [[nodiscard]] Endpoints ends(Direction direction, Memory memory) const;
  [[nodiscard]] ContiguousDescriptor descriptor(Direction direction, Memory memory, std::size_t bytes);

  /// Throws Error unless the plan can run as it is.
  [[nodiscard]] std::unique_ptr<Stager::ChannelLease> lease(const Plan& plan);

  /// Brings the plan's workers to where they are between two copies that follow each other.
  void warm_up(const Plan& plan);

  /// The seconds that a staged plan's host stage takes alone.
  [[nodiscard]] double time_host_stage(const Plan& plan, const CopyDescriptor& descriptor);

  // Each of these times a copy through a following synchronize.

  /// By the engine, with all that it adds. Throws Error unless the plan can run as it is.
  [[nodiscard]] double time_plan(const Plan& plan, const CopyDescriptor& descriptor);
  [[nodiscard]] double time_directly(const CopyDescriptor& descriptor);

 private:
  void note_warm(const Plan& plan);

  Driver& driver_;
  const CalibrationSettings settings_;
  Engine engine_;
  const DeviceScope scope_;
  const DeviceBuffer device_;
  Rotation device_rotation_;
  std::size_t blocks_taken_ = 0;
  const std::array<OwnedStream, 2> streams_;
  std::array<std::optional<ColdPool>, kMeasuredMemories> pools_;
  const std::shared_ptr<ContextResources> resources_;

  unsigned warm_threads_ = 0;
  Clock::time_point warm_at_;
};

/// A staged plan with the given settings.
[[nodiscard]] Plan staged_plan(const CurveKey& key, std::size_t bytes, std::size_t chunk_limit,
                               unsigned streams);

}  // namespace xferplan::detail
