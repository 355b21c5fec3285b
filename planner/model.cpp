#include "planner/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <xferplan/error.hpp>

#include "planner/size_text.hpp"

namespace xferplan::detail {
namespace {

/// Machines drift by this much between a calibration and a copy.
constexpr double kDrift = 0.05;
/// Another machine may be this much kinder to CUDA's call than the one that was measured.
constexpr double kBorrowedDrift = 0.5;
/// Past this many copies, "never" is the better advice.
constexpr double kMostReuse = 1e9;
/// After a pause the caches are cold, and classifying and planning take this long instead of 0.7 us.
constexpr double kColdExamineSeconds = 30e-6;

void check(const Request& request) {
  if (request.bytes > kMaxRequestBytes) {
    throw Error(ErrorCode::out_of_range,
                fmt::format("a copy of {} bytes is past the limit of {}; check the size for an overflow",
                            request.bytes, format_size(kMaxRequestBytes)));
  }
  if (!is_known(request.direction) || !is_known(request.memory)) {
    throw Error(ErrorCode::invalid_argument,
                "the request's direction or memory is unknown; use a named value");
  }
}

const RouteInfo& info_of(Route route) { return *kRoutes[index_of(route)]; }

std::string why_it_lost(const Plan& loser, const Plan& chosen) {
  const double ratio = loser.predicted_seconds / chosen.predicted_seconds;
  if (ratio >= 1.02) {
    return fmt::format("takes {:.2f} times as long", ratio);
  }
  return chosen.route == Route::direct ? "its gain over CUDA's call is within the model's error"
                                       : "a near-tie among sizes like this one";
}

}  // namespace

bool Model::surely_beats(const Estimate& rival, const Estimate& direct) const {
  const double margin = rival.error + direct.error + (costs().borrowed ? kBorrowedDrift : kDrift);
  return rival.plan.predicted_seconds * (1 + margin) < direct.plan.predicted_seconds;
}

Plan Model::completed(const Request& request, Plan plan, double baseline_seconds) const {
  plan.baseline_seconds = baseline_seconds;
  if (request.bytes == 0 || kRegisteredRoute.refuses(request) != nullptr) {
    return plan;
  }
  const LinkCosts& link = costs().link(request.direction);
  const Curve* pin = link.of(request.memory).pin;
  const double saving = plan.predicted_seconds - link.pinned().seconds(request.bytes);
  if (pin != nullptr && saving > link.pinned().error * plan.predicted_seconds) {
    // Pages fault only once, so later copies of any unpinned buffer save what a pageable one saves.
    Request later = request;
    later.memory = Memory::pageable;
    const double later_saving = request.memory == Memory::pageable
                                    ? saving
                                    : saving - plan.predicted_seconds + this->plan(later).predicted_seconds;
    const double owed = pin->seconds(request.bytes) - saving;
    if (owed < 0) {
      plan.pin_pays_from_copy = 1;
    } else if (owed < later_saving * kMostReuse) {
      plan.pin_pays_from_copy = 2 + static_cast<std::uint64_t>(owed / later_saving);
    }
    plan.pin_pays = plan.pin_pays_from_copy != 0 && request.reuse >= plan.pin_pays_from_copy;
  }
  return plan;
}

Plan Model::direct(const Request& request) const {
  const Plan plan = kDirectRoute.propose(basis_, request).value_or(Estimate{}).plan;
  return completed(request, plan, plan.predicted_seconds);
}

Plan Model::plan(const Request& request) const {
  check(request);
  const Estimate direct = kDirectRoute.propose(basis_, request).value_or(Estimate{});
  Plan best = direct.plan;
  for (const RouteInfo* route : kRoutes) {
    if (route == &kDirectRoute || route->refuses(request) != nullptr) {
      continue;
    }
    const std::optional<Estimate> rival = route->propose(basis_, request);
    if (rival && surely_beats(*rival, direct) && rival->plan.predicted_seconds < best.predicted_seconds) {
      best = rival->plan;
    }
  }
  return completed(request, best, direct.plan.predicted_seconds);
}

Explanation Model::explain(const Request& request) const {
  const Plan chosen = plan(request);
  Explanation explanation{chosen, info_of(chosen.route).bottleneck(costs(), request, chosen), {}};
  const auto add = [&](const Plan& loser, std::string reason) {
    if (loser.route != chosen.route || loser.threads != chosen.threads || loser.store != chosen.store) {
      explanation.losers.push_back({completed(request, loser, chosen.baseline_seconds), std::move(reason)});
    }
  };

  Request permissive = request;
  permissive.allow_register = true;
  for (const RouteInfo* route : kRoutes) {
    if (request.bytes == 0 || route->refuses(request) != nullptr) {
      continue;
    }
    const std::optional<Estimate> rival = route->propose(basis_, permissive);
    const bool allowed = route->propose(basis_, request).has_value();
    if (route == &kStagedRoute) {
      for (const Estimate& staged : staged_candidates(costs(), request)) {
        add(staged.plan, allowed ? why_it_lost(staged.plan, chosen) : "too small a copy to stage");
      }
    } else if (rival) {
      add(rival->plan, allowed ? why_it_lost(rival->plan, chosen) : "used only when the caller allows it");
    }
  }
  std::stable_sort(explanation.losers.begin(), explanation.losers.end(), [](const auto& a, const auto& b) {
    return a.plan.predicted_seconds < b.plan.predicted_seconds;
  });
  return explanation;
}

std::size_t Model::examine_after_idle_from() const {
  const auto repays = [&](std::size_t bytes, Direction direction) {
    const Plan chosen = plan({.bytes = bytes, .direction = direction, .after_idle = true});
    return chosen.route != Route::direct || chosen.baseline_seconds * kDrift > kColdExamineSeconds;
  };
  std::size_t bytes = kSmallestStagedBytes;
  while (bytes < kGiB && !(repays(bytes, Direction::up) && repays(bytes, Direction::down))) {
    bytes *= 2;
  }
  return bytes;
}

Plan Model::repredicted(const Request& request, Plan plan) const {
  plan.predicted_seconds = info_of(plan.route).predict(costs(), request, plan);
  return plan;
}

Plan Model::adopt(const Request& request, const Plan& given) const {
  check(request);
  if (request.bytes == 0) {
    return direct(request);
  }
  if (!is_known(given.route) || !is_known(given.store)) {
    throw Error(ErrorCode::invalid_argument, "the given plan's route or store is unknown; use a named value");
  }
  if (const char* reason = info_of(given.route).refuses(request)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the given plan's route, {}, cannot make this copy: {}; choose another route",
                            name_of(given.route), reason));
  }
  Plan plan = plan_for(request, given.route);
  plan.chunk_bytes = request.bytes;
  if (given.route == Route::staged) {
    if (given.chunk_bytes == 0 || given.slots == 0 || given.streams == 0 || given.threads == 0) {
      throw Error(ErrorCode::invalid_argument,
                  "the given plan is staged, but its chunk_bytes, slots, streams or threads is 0; set each");
    }
    plan.chunk_bytes = std::min({given.chunk_bytes, kMaxChunkBytes, request.bytes});
    const std::size_t most_slots = std::min(given.slots, kMaxSlots);
    plan.slots = static_cast<unsigned>(std::min(most_slots, divide_up(request.bytes, plan.chunk_bytes)));
    plan.streams = std::min({given.streams, kMaxStreams, plan.slots});
    plan.threads = std::min(given.threads, costs().budget.threads);
    plan.store = given.store;
  }
  return completed(request, repredicted(request, plan), kDirectRoute.predict(costs(), request, plan));
}

}  // namespace xferplan::detail
