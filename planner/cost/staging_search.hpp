#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include "planner/cost/staging_model.hpp"

namespace xferplan::detail {

/// How to stage a contiguous copy.
struct Settings {
  const HostCopyConfig* host_config = nullptr;
  ChunkChoice chunks;
  /// At the size class's upper end. A rough guide, for when an exact prediction is not worth its time.
  double seconds_per_byte = 0;
};

/// The request with its size rounded up to its class: three significant bits, and no more than 4 GiB.
[[nodiscard]] Request rounded(Request request);

struct ScoredSettings {
  Settings settings;
  double score = 0;  ///< The mean of hedged_seconds() at both ends of the size class, with the wake-up.
};

/// What SettingsMemo compares for the request's class, in order: the best settings of each host
/// configuration.
[[nodiscard]] std::vector<ScoredSettings> scored_settings(const Costs& costs, const Request& request);

/// The best settings by class of request, filled as classes are met. A search takes microseconds; racing
/// threads store the same answer.
class SettingsMemo {
 public:
  /// Always for the same costs. It allocates nothing.
  [[nodiscard]] std::optional<Settings> best(const Costs& costs, const Request& request) const;

 private:
  /// Four to an octave, up to the size past which nothing changes.
  static constexpr std::size_t kSizeClasses = std::size_t{4} * 33;
  /// By idleness, direction, memory and size class. 0 until searched.
  mutable std::array<std::atomic<std::uint64_t>, kMeasuredMemories * kSizeClasses * 2 * 2> entries_{};
};

inline const std::vector<HostCopyConfig>& host_configs_for(const Costs& costs, const Request& request) {
  return costs.link(request.direction).of(request.memory).host_configs;
}

/// What a plan's score is multiplied by for its threads. A program that pauses between copies has work of its
/// own for the cores, while one that copies back to back is waiting for its copies. So is one whose copy is
/// larger than the ring, and takes a millisecond or more.
inline double thread_weight(const Costs& costs, const Request& request, unsigned threads) {
  return request.after_idle && request.bytes <= kFullShareBytes
             ? 1 + costs.constants.woken_thread_price * (threads - 1)
             : 1;
}

/// What a pause adds: waking the workers, and cold caches. One thread is charged only by a profile that
/// charges CUDA's call for its cold caches too.
inline double wake_seconds(const LinkCosts& link, const Request& request, const HostCopyConfig& config) {
  const bool is_charged = config.threads > 1 || link.cuda_wake != nullptr;
  return request.after_idle && is_charged ? seconds_or_zero(link.wake, request.bytes) : 0;
}

}  // namespace xferplan::detail
