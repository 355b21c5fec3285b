#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "planner/routes/route.hpp"
#include "planner/size_text.hpp"
#include "planner/staging_model.hpp"

namespace xferplan::detail {
namespace {

/// On an unmeasured machine, stage only what outlasts any likely cost of waking threads.
constexpr std::size_t kSmallestBorrowedBytes = 4 * kMiB;

/// The outcome of a search, small enough for one atomic word.
struct Settings {
  std::uint16_t crew = 0;
  std::uint8_t chunk_shift = 0;
  std::uint8_t streams = 0;
};
/// Marks a search that found nothing.
constexpr Settings kNoSettings{.crew = 1};

const std::vector<Crew>& crews_for(const Costs& costs, const Request& request) {
  return costs.link(request.direction).of(request.memory).crews;
}

Chunking chunking_of(const Plan& plan) {
  return {std::min(plan.chunk_bytes, plan.bytes), plan.slots, plan.streams};
}

double wake_seconds(const LinkCosts& link, const Request& request, const Crew& crew) {
  return request.after_idle && crew.threads > 1 ? seconds_or_zero(link.wake, request.bytes) : 0;
}

double seconds_with(const Costs& costs, const Request& request, const Crew& crew, const Chunking& chunking) {
  const LinkCosts& link = costs.link(request.direction);
  return staged_cost(link, crew, request.bytes, chunking).seconds() + wake_seconds(link, request, crew);
}

Estimate estimate_with(const Costs& costs, const Request& request, Settings settings) {
  const Crew& crew = crews_for(costs, request)[settings.crew];
  const Chunking chunking = cut(request.bytes, std::size_t{1} << settings.chunk_shift, settings.streams,
                                costs.budget.share_bytes());
  Plan plan = plan_for(request, Route::staged);
  plan.chunk_bytes = chunking.chunk_bytes;
  plan.slots = chunking.slots;
  plan.streams = chunking.streams;
  plan.threads = crew.threads;
  plan.store = crew.store;
  plan.predicted_seconds = seconds_with(costs, request, crew, chunking);
  // A wake-up takes longer after a long sleep than calibration has time to wait for, so it may double.
  const double wake = wake_seconds(costs.link(request.direction), request, crew);
  return {plan, crew.staging->error + wake / plan.predicted_seconds};
}

template <typename Visit>
void for_each_crew(const Costs& costs, const Request& request, Visit visit) {
  const std::vector<Crew>& crews = crews_for(costs, request);
  for (std::size_t index = 0; index < crews.size(); ++index) {
    const auto choice =
        best_chunks(costs.link(request.direction), crews[index], request.bytes, costs.budget.share_bytes());
    if (choice && crews[index].staging != nullptr) {
      visit(Settings{static_cast<std::uint16_t>(index),
                     static_cast<std::uint8_t>(std::countr_zero(choice->chunk_limit)),
                     static_cast<std::uint8_t>(choice->streams)});
    }
  }
}

Settings search(const Costs& costs, const Request& request) {
  Settings best = kNoSettings;
  double best_seconds = std::numeric_limits<double>::infinity();
  for_each_crew(costs, request, [&](Settings settings) {
    const double seconds = estimate_with(costs, request, settings).plan.predicted_seconds;
    if (clearly_faster(seconds, best_seconds)) {
      best = settings;
      best_seconds = seconds;
    }
  });
  return best;
}

/// The request with its size rounded up to its class: three significant bits, and no more than 4 GiB.
Request rounded(Request request) {
  const std::size_t bytes = std::clamp(request.bytes, std::size_t{4}, 4 * kGiB);
  request.bytes = round_up(bytes, std::bit_floor(bytes) / 4);
  return request;
}

Settings remembered_settings(const Basis& basis, const Request& request) {
  const Request typical = rounded(request);
  const auto octave = static_cast<std::size_t>(std::bit_width(typical.bytes) - 1);
  const std::size_t size_class = 4 * octave + (typical.bytes >> (octave - 2)) % 4;
  const std::size_t kind =
      (index_of(request.memory) * 2 + index_of(request.direction)) * 2 + (request.after_idle ? 1 : 0);
  std::atomic<std::uint32_t>& entry = basis.memo.entries[kind * SettingsMemo::kSizeClasses + size_class];
  std::uint32_t packed = entry.load(std::memory_order_relaxed);
  if (packed == 0) {
    packed = std::bit_cast<std::uint32_t>(search(basis.costs, typical));
    entry.store(packed, std::memory_order_relaxed);
  }
  return std::bit_cast<Settings>(packed);
}

/// The measured crew that is most like the plan's.
const Crew* nearest_crew(const Costs& costs, const Request& request, const Plan& plan) {
  const Crew* nearest = nullptr;
  for (const Crew& crew : crews_for(costs, request)) {
    if (crew.store == plan.store && crew.threads <= plan.threads) {
      nearest = &crew;
    }
  }
  return costs.link(request.direction).chunk[1] != nullptr ? nearest : nullptr;
}

const char* refuses(const Request& request) {
  return crosses_link(request.direction) && request.memory != Memory::managed
             ? nullptr
             : "it needs host memory on one side and device memory on the other";
}

std::optional<Estimate> propose(const Basis& basis, const Request& request) {
  if (request.bytes < (basis.costs.borrowed ? kSmallestBorrowedBytes : kSmallestStagedBytes)) {
    return std::nullopt;
  }
  const Settings settings = remembered_settings(basis, request);
  if (settings.streams == 0) {
    return std::nullopt;
  }
  return estimate_with(basis.costs, request, settings);
}

double predict(const Costs& costs, const Request& request, const Plan& plan) {
  const Crew* crew = nearest_crew(costs, request, plan);
  return crew != nullptr ? seconds_with(costs, request, *crew, chunking_of(plan)) : 0;
}

std::string bottleneck(const Costs& costs, const Request& request, const Plan& plan) {
  const StagedCost cost = staged_cost(costs.link(request.direction), *nearest_crew(costs, request, plan),
                                      request.bytes, chunking_of(plan));
  const char* host_stage = request.memory == Memory::pageable ? "the host copy" : "page faults";
  return fmt::format("{} (host {}, link {}, overlapped {}, and {} that they cost each other)",
                     cost.host_seconds > cost.link_seconds ? host_stage : "the link",
                     format_seconds(cost.host_seconds), format_seconds(cost.link_seconds),
                     format_seconds(cost.pipeline_seconds), format_seconds(cost.staging_seconds));
}

}  // namespace

const RouteInfo kStagedRoute{Route::staged, refuses, propose, predict, bottleneck};

std::vector<Estimate> staged_candidates(const Costs& costs, const Request& request) {
  std::vector<Estimate> candidates;
  for_each_crew(costs, rounded(request),
                [&](Settings settings) { candidates.push_back(estimate_with(costs, request, settings)); });
  return candidates;
}

Plan with_best_crew(const Costs& costs, const Request& request, Plan plan) {
  if (costs.link(request.direction).chunk[1] == nullptr) {
    return plan;
  }
  const unsigned threads = plan.threads;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (const Crew& crew : crews_for(costs, request)) {
    const double seconds = seconds_with(costs, request, crew, chunking_of(plan));
    if (crew.threads <= threads && clearly_faster(seconds, best_seconds)) {
      plan.threads = crew.threads;
      plan.store = crew.store;
      best_seconds = seconds;
    }
  }
  return plan;
}

}  // namespace xferplan::detail
