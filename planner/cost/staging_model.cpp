#include "planner/cost/staging_model.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace xferplan::detail {
namespace {

/// With fewer slots, one late thread stalls the link.
constexpr std::size_t kAmpleSlots = 4;

const Curve& chunk_curve(const LinkCosts& link, unsigned streams) {
  while (link.chunk[streams] == nullptr) {
    --streams;
  }
  return *link.chunk[streams];
}

/// The time that the two stages lose to each other. It depends on the ring's size, since a small ring stays
/// in the cores' caches. So each pass through a small ring costs what a whole copy of that size does.
double staging_seconds(const LinkCosts& link, const HostCopyConfig& config, std::size_t bytes,
                       std::size_t ring_bytes) {
  if (config.staging == nullptr) {
    return 0;
  }
  const auto extra = [&](std::size_t size) {  // Nothing outruns the link, whatever noise says.
    return std::max(config.staging->seconds(size), link.pinned().seconds(size)) -
           slower_stage_seconds(link, config, size);
  };
  if (ring_bytes >= bytes || 4 * ring_bytes > 3 * kFullShareBytes) {
    // Smaller sizes are not measured, and extrapolated curves would rank the configurations by chance.
    return extra(std::max(bytes, kSmallestStagedBytes));
  }
  return std::max(extra(bytes),
                  static_cast<double>(bytes) / static_cast<double>(ring_bytes) * extra(ring_bytes));
}

}  // namespace

Chunking cut(std::size_t bytes, std::size_t chunk_limit, unsigned streams, std::size_t share_bytes,
             std::size_t grain) {
  const bool by_grain = grain > 1 && grain <= chunk_limit;
  const std::size_t chunks = divide_up(bytes, by_grain ? round_down(chunk_limit, grain) : chunk_limit);
  const std::size_t chunk_bytes = round_up(divide_up(bytes, chunks), by_grain ? grain : kSmallestPageBytes);
  const std::size_t slots = std::min({divide_up(bytes, chunk_bytes), std::size_t{kMaxSlots},
                                      share_bytes / round_up(chunk_bytes, kMinSlotBytes)});
  return {.chunk_bytes = std::min(chunk_bytes, bytes),
          .slots = static_cast<unsigned>(slots),
          .streams = std::min(streams, static_cast<unsigned>(slots))};
}

Chunking cut_for_queuing(std::size_t bytes, std::size_t chunk_limit, std::size_t share_bytes,
                         std::size_t grain) {
  // Few chunks: each costs the caller time and takes room in the stream, and one stream cannot hide its gate.
  constexpr std::size_t kMostChunks = 16;
  constexpr std::size_t kQuicklyQueuedChunks = 128;
  const std::size_t ceiling = bytes > kQuicklyQueuedChunks * kMaxChunkBytes ? kMaxSlotBytes : kMaxChunkBytes;
  const std::size_t largest = std::bit_floor(std::clamp(share_bytes / 2, kMinSlotBytes, ceiling));
  // Three quarters of the usual share leave room for three more streams.
  return cut(bytes, std::clamp(std::bit_ceil(bytes / kMostChunks), std::min(chunk_limit, largest), largest),
             1, std::max(share_bytes * 3 / 4, 2 * largest), grain);
}

StagedCost staged_cost(const LinkCosts& link, const HostCopyConfig& config, std::size_t bytes,
                       const Chunking& chunking, const ShapeOverhead& overhead) {
  const std::size_t chunk = chunking.chunk_bytes;
  const double chunks = static_cast<double>(bytes) / static_cast<double>(chunk);
  const double share = static_cast<double>(chunk) / static_cast<double>(bytes);
  const double calls = link.call_seconds() * (static_cast<double>(overhead.calls_in_chunk) +
                                              static_cast<double>(overhead.further_calls) * share);
  // The caller is one of the copying threads, and does not copy while it submits.
  const double host = (config.host->seconds(bytes) + overhead.host_seconds) * share +
                      (seconds_or_zero(link.submit, chunk) + calls) / config.threads;
  // One chunk overlaps with no other, so it pays the threads' whole latency and not a share of it.
  const double lone_host = host + config.host->segments.front().latency_seconds * (1 - share);
  const double shaped = std::max(overhead.link_seconds * share, calls);
  const double wire = std::max(chunk_curve(link, chunking.streams).seconds(chunk), shaped);
  const double first_wire = std::max(link.pinned().seconds(chunk) + calls, link.pinned().seconds(1) + shaped);
  const double each_further = chunking.slots > 1 ? std::max(host, wire) : host + wire;
  // Each further stream takes a call to finish. In a download, the streams' chunks also share the link and
  // arrive together, so that the host starts late on the first and ends late on the last.
  const double late = link.direction == Direction::down ? std::min(host, wire) - link.call_seconds() : 0;
  const double sharing = (chunking.streams - 1) * std::max(late, link.call_seconds());
  // A configuration's own term may be negative, to cancel an error in its host curve. A borrowed term may
  // not.
  const std::size_t ring_bytes = chunk * chunking.slots;
  const double staging = overhead.disturbed_as != nullptr
                             ? std::max(staging_seconds(link, *overhead.disturbed_as, bytes, ring_bytes), 0.0)
                             : staging_seconds(link, config, bytes, ring_bytes);
  return {.host_seconds = chunks * host,
          .link_seconds = chunks * wire,
          .pipeline_seconds =
              overhead.preparing_seconds + lone_host + first_wire + (chunks - 1) * each_further + sharing,
          .staging_seconds = staging};
}

std::optional<ChunkChoice> best_chunks(const LinkCosts& link, const HostCopyConfig& config, std::size_t bytes,
                                       std::size_t share_bytes) {
  if (link.chunk[1] == nullptr || share_bytes < 2 * kMinSlotBytes) {
    return std::nullopt;
  }
  const std::size_t largest = std::clamp(share_bytes / kAmpleSlots, kMinSlotBytes, kMaxChunkBytes);
  std::optional<ChunkChoice> best;
  double best_seconds = std::numeric_limits<double>::infinity();
  // Largest first: a near-tie goes to fewer submissions.
  for (std::size_t limit = std::bit_floor(largest); limit >= kMinSlotBytes; limit /= 2) {
    for (unsigned streams = 1; streams <= kMaxStreams; ++streams) {
      const double seconds =
          staged_cost(link, config, bytes, cut(bytes, limit, streams, share_bytes)).pipeline_seconds;
      if (clearly_faster(seconds, best_seconds)) {
        best = {limit, streams};
        best_seconds = seconds;
      }
    }
  }
  return best;
}

}  // namespace xferplan::detail
