#include "planner/cost/staging_search.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace xferplan::detail {
namespace {

/// The outcome of a search, small enough for one atomic word. `streams` is 0 if it found nothing.
struct Entry {
  std::uint16_t host_config = 1;
  std::uint8_t chunk_shift = 0;
  std::uint8_t streams = 0;
  float seconds_per_byte = 0;
};

/// The smallest size that rounded() turns into `bytes`.
std::size_t smallest_in_class(std::size_t bytes) { return bytes - std::bit_floor(bytes - 1) / 4 + 1; }

template <typename Visit>
void for_each_scored(const Costs& costs, const Request& request, Visit visit) {
  const LinkCosts& link = costs.link(request.direction);
  const std::size_t share_bytes = costs.budget.share_bytes();
  for (const HostCopyConfig& config : host_configs_for(costs, request)) {
    const std::optional<ChunkChoice> choice = best_chunks(link, config, request.bytes, share_bytes);
    if (!choice || config.staging == nullptr) {
      continue;
    }
    const auto cost_at = [&](std::size_t bytes) {
      return staged_cost(link, config, bytes, cut(bytes, choice->chunk_limit, choice->streams, share_bytes));
    };
    const double wake = wake_seconds(link, request, config);
    const StagedCost cost = cost_at(request.bytes);
    // At both ends of the class, since a curve may have a cliff within it.
    const double score =
        (cost.hedged_seconds() + cost_at(smallest_in_class(request.bytes)).hedged_seconds()) / 2 + wake;
    visit(ScoredSettings{{&config, *choice, (cost.seconds() + wake) / static_cast<double>(request.bytes)},
                         score * thread_weight(costs, request, config.threads)});
  }
}

Entry search(const Costs& costs, const Request& request) {
  Entry best;
  double best_score = std::numeric_limits<double>::infinity();
  for_each_scored(costs, request, [&](const ScoredSettings& scored) {
    const Settings& settings = scored.settings;
    if (clearly_faster(scored.score, best_score)) {
      best = {static_cast<std::uint16_t>(settings.host_config - host_configs_for(costs, request).data()),
              static_cast<std::uint8_t>(std::countr_zero(settings.chunks.chunk_limit)),
              static_cast<std::uint8_t>(settings.chunks.streams),
              static_cast<float>(settings.seconds_per_byte)};
      best_score = scored.score;
    }
  });
  return best;
}

}  // namespace

Request rounded(Request request) {
  const std::size_t bytes = std::clamp(request.bytes, std::size_t{4}, 4 * kGiB);
  const std::size_t step = std::bit_floor(bytes) / 4;
  request.bytes = (bytes + step - 1) & ~(step - 1);
  return request;
}

std::vector<ScoredSettings> scored_settings(const Costs& costs, const Request& request) {
  std::vector<ScoredSettings> all;
  for_each_scored(costs, rounded(request), [&](const ScoredSettings& scored) { all.push_back(scored); });
  return all;
}

std::optional<Settings> SettingsMemo::best(const Costs& costs, const Request& request) const {
  const Request typical = rounded(request);
  const auto octave = static_cast<std::size_t>(std::bit_width(typical.bytes) - 1);
  const std::size_t size_class = 4 * octave + (typical.bytes >> (octave - 2)) % 4;
  const std::size_t kind =
      (index_of(request.memory) * 2 + index_of(request.direction)) * 2 + (request.after_idle ? 1 : 0);
  std::atomic<std::uint64_t>& stored = entries_[kind * kSizeClasses + size_class];
  std::uint64_t packed = stored.load(std::memory_order_relaxed);
  if (packed == 0) {
    packed = std::bit_cast<std::uint64_t>(search(costs, typical));
    stored.store(packed, std::memory_order_relaxed);
  }
  const auto entry = std::bit_cast<Entry>(packed);
  if (entry.streams == 0) {
    return std::nullopt;
  }
  return Settings{&host_configs_for(costs, request)[entry.host_config],
                  {std::size_t{1} << entry.chunk_shift, entry.streams},
                  entry.seconds_per_byte};
}

}  // namespace xferplan::detail
