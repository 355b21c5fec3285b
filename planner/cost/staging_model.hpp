#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include "planner/cost/costs.hpp"

namespace xferplan::detail {

/// How a staged copy is cut up.
struct Chunking {
  std::size_t chunk_bytes = 0;
  unsigned slots = 0;
  unsigned streams = 1;
};

/// What a shape adds to the stages, beyond a contiguous copy of its packed bytes.
struct ShapeOverhead {
  double host_seconds = 0;  ///< Added to the host stage's total.
  double link_seconds = 0;  ///< A lower bound on the link stage's total.
  std::size_t further_calls = 0;
  std::size_t calls_in_chunk = 0;  ///< Calls for each chunk, besides its transfer.
  double preparing_seconds = 0;    ///< Before the first chunk.
  double table_seconds = 0;        ///< The part of that which goes to a batch's table.
  /// If set, the staging cost is taken from this configuration instead of the one that runs the copy.
  const HostCopyConfig* disturbed_as = nullptr;
};

/// The parts of a staged copy's predicted time. docs/model.md derives them.
struct StagedCost {
  double host_seconds = 0;      ///< All chunks through the host stage alone.
  double link_seconds = 0;      ///< All chunks through the link alone.
  double pipeline_seconds = 0;  ///< Both stages overlapped, if neither disturbed the other.
  double staging_seconds = 0;   ///< What they cost each other. Noise can make it negative.

  [[nodiscard]] double seconds() const { return pipeline_seconds + staging_seconds; }
  /// The score that compares host configurations. Other load slows the host stage first, so of two that tie
  /// on an idle machine, the one whose host stage has more slack is usually faster.
  [[nodiscard]] double hedged_seconds() const {
    constexpr double kHostDrift = 0.1;
    constexpr double kSafeShareOfLink = 2.0 / 3;
    return seconds() + kHostDrift * std::max(host_seconds - kSafeShareOfLink * link_seconds, 0.0);
  }
};

/// Equal chunks of at most `chunk_limit`, in as many slots as `share_bytes` holds. They are a multiple of
/// `grain`, or else of a page, if that is within the limit.
[[nodiscard]] Chunking cut(std::size_t bytes, std::size_t chunk_limit, unsigned streams,
                           std::size_t share_bytes, std::size_t grain = 1);

/// For an asynchronous copy, all of whose chunks are queued at once, in one stream.
[[nodiscard]] Chunking cut_for_queuing(std::size_t bytes, std::size_t chunk_limit, std::size_t share_bytes,
                                       std::size_t grain);

/// The slower of the two stages, each run alone. The `staging` curve measures the same with both running.
[[nodiscard]] inline double slower_stage_seconds(const LinkCosts& link, const HostCopyConfig& config,
                                                 std::size_t bytes) {
  return std::max(config.host->seconds(bytes), link.pinned().seconds(bytes));
}

/// Needs link.chunk[1]. Stream counts that were not measured cost as the next lower one that was.
[[nodiscard]] StagedCost staged_cost(const LinkCosts& link, const HostCopyConfig& config, std::size_t bytes,
                                     const Chunking& chunking, const ShapeOverhead& overhead = {});

struct ChunkChoice {
  std::size_t chunk_limit = 0;
  unsigned streams = 1;
};

/// The chunks and streams with the shortest pipeline time. Empty if `share_bytes` holds fewer than two slots.
[[nodiscard]] std::optional<ChunkChoice> best_chunks(const LinkCosts& link, const HostCopyConfig& config,
                                                     std::size_t bytes, std::size_t share_bytes);

/// A smaller gain is about the noise of a calibration, and not worth more threads or streams.
inline constexpr double kNearTie = 0.015;

constexpr bool clearly_faster(double seconds, double best, double least_gain = kNearTie) {
  return seconds < best * (1 - least_gain);
}

}  // namespace xferplan::detail
