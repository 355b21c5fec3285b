#include "planner/select/model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <xferplan/error.hpp>

#include "base/size_text.hpp"

namespace xferplan::detail {
namespace {

/// Machines drift by this much between a calibration and a copy.
constexpr double kDrift = 0.05;
/// Another machine may be this much kinder to CUDA's call than the one that was measured.
constexpr double kBorrowedDrift = 0.5;
/// A shape's pitch and alignment lie between those that were measured, which costs this much accuracy.
constexpr double kShapeDrift = 0.05;
/// Past this many copies, "never" is the better advice.
constexpr double kMostReuse = 1e9;
/// After a pause the caches are cold, and classifying and planning take this long instead of 0.7 us.
constexpr double kColdExamineSeconds = 30e-6;

const RouteInfo& info_of(Route route) { return *kRoutes[index_of(route)]; }

/// The routes that may propose something. Asking the others would be a fifth of the time that planning takes.
std::span<const RouteInfo* const> rivals_for(const Task& task) {
  const std::size_t for_one_block = task.allow_register ? 2 : 1;
  return std::span(kRoutes).subspan(1, task.form == Form::contiguous ? for_one_block : kRoutes.size() - 1);
}

std::string why_it_lost(const Plan& loser, const Plan& chosen) {
  const double ratio = loser.predicted_seconds / chosen.predicted_seconds;
  if (ratio >= 1.02) {
    return fmt::format("takes {:.2f} times as long", ratio);
  }
  return chosen.route == Route::direct ? "its gain over CUDA's call is within the model's error"
                                       : "a near-tie among sizes like this one";
}

}  // namespace

bool Model::surely_beats(const Task& task, const Estimate& rival, const Estimate& direct) const {
  const bool shaped = task.form != Form::contiguous;
  const double margin =
      rival.error + direct.error + (costs().borrowed ? kBorrowedDrift : kDrift) + (shaped ? kShapeDrift : 0);
  return rival.plan.predicted_seconds * (1 + margin) < direct.plan.predicted_seconds;
}

double Model::pageable_seconds(Request request) const {
  request.memory = Memory::pageable;
  const double direct = costs().link(request.direction).pageable().cuda->seconds(request.bytes);
  const auto staged =
      request.bytes >= kSmallestStagedBytes ? planning_.memo.best(costs(), request) : std::nullopt;
  return staged ? std::min(direct, staged->seconds_per_byte * static_cast<double>(request.bytes)) : direct;
}

Plan Model::completed(const Task& task, Plan plan, double baseline_seconds) const {
  plan.baseline_seconds = baseline_seconds;
  if (task.bytes == 0 || kRegisteredRoute.refuses(task) != nullptr) {
    return plan;
  }
  const LinkCosts& link = costs().link(task.direction);
  const Curve* pin = link.of(task.memory).pin;
  const double saving = plan.predicted_seconds - link.pinned().seconds(task.bytes);
  if (pin != nullptr && saving > link.pinned().error * plan.predicted_seconds) {
    // Pages fault only once, so later copies of any unpinned buffer save what a pageable one saves.
    const double later_saving =
        task.memory == Memory::pageable ? saving : saving - plan.predicted_seconds + pageable_seconds(task);
    const double owed = pin->seconds(task.bytes) - saving;
    if (owed < 0) {
      plan.pin_pays_from_copy = 1;
    } else if (owed < later_saving * kMostReuse) {
      plan.pin_pays_from_copy = 2 + static_cast<std::uint64_t>(owed / later_saving);
    }
    plan.pin_pays = plan.pin_pays_from_copy != 0 && task.reuse >= plan.pin_pays_from_copy;
  }
  return plan;
}

Plan Model::direct(const Task& task) const {
  const Plan plan = kDirectRoute.propose(planning_, task).value_or(Estimate{}).plan;
  return completed(task, plan, plan.predicted_seconds);
}

Plan Model::plan(const Task& task) const {
  return task.form == Form::contiguous ? choose(task) : recall(task);
}

Plan Model::recall(const Task& task) const {
  const ShapeKey key(task);
  if (const std::optional<Plan> known = shapes_.find(key)) {
    return *known;
  }
  const Plan chosen = choose(task);
  shapes_.keep(key, chosen);
  return chosen;
}

[[gnu::flatten]] Plan Model::choose(const Task& task) const {
  const Estimate direct = kDirectRoute.propose(planning_, task).value_or(Estimate{});
  std::optional<Plan> best;
  for (const RouteInfo* route : rivals_for(task)) {
    if (route->refuses(task) != nullptr) {
      continue;
    }
    const std::optional<Estimate> rival = route->propose(planning_, task);
    const bool admissible =
        rival && (must_stage(task) ? uses_ring(route->route) : surely_beats(task, *rival, direct));
    if (admissible && (!best || clearly_faster(rival->plan.predicted_seconds, best->predicted_seconds))) {
      best = rival->plan;
    }
  }
  return completed(task, best.value_or(direct.plan), direct.plan.predicted_seconds);
}

Explanation Model::explain(const Task& task) const {
  const Plan chosen = plan(task);
  Explanation explanation{chosen, info_of(chosen.route).bottleneck(costs(), task, chosen), {}};
  const auto add = [&](const Plan& loser, std::string reason) {
    if (loser.route != chosen.route || loser.threads != chosen.threads || loser.store != chosen.store ||
        loser.scatter != chosen.scatter) {
      explanation.losers.push_back({completed(task, loser, chosen.baseline_seconds), std::move(reason)});
    }
  };

  Task permissive = task;
  permissive.allow_register = true;
  permissive.copy_engines_only = false;
  for (const RouteInfo* route : kRoutes) {
    if (task.bytes == 0 || route->refuses(task) != nullptr) {
      continue;
    }
    const std::optional<Estimate> rival = route->propose(planning_, permissive);
    const bool allowed = route->propose(planning_, task).has_value();
    if (uses_ring(route->route)) {
      for (const Estimate& staged : ring_candidates(planning_, task, route->route)) {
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
    const Plan chosen = plan(Request{.bytes = bytes, .direction = direction, .after_idle = true});
    return chosen.route != Route::direct || chosen.baseline_seconds * kDrift > kColdExamineSeconds;
  };
  std::size_t bytes = kSmallestStagedBytes;
  while (bytes < kGiB && !(repays(bytes, Direction::up) && repays(bytes, Direction::down))) {
    bytes *= 2;
  }
  return bytes;
}

Plan Model::repredicted(const Task& task, Plan plan) const {
  plan.predicted_seconds = info_of(plan.route).predict(costs(), task, plan);
  return plan;
}

Plan Model::adopt(const Task& task, const Plan& given) const {
  if (task.bytes == 0) {
    return direct(task);
  }
  if (!is_known(given.route) || !is_known(given.store) || !is_known(given.scatter)) {
    throw Error(ErrorCode::invalid_argument,
                "the given plan's route, store or scatter is unknown; use a named value");
  }
  if (task.copy_engines_only && uses_kernels(given)) {
    throw Error(ErrorCode::invalid_argument,
                "the given plan launches a kernel, but copy_engines_only is set; drop one of the two");
  }
  if (const char* reason = info_of(given.route).refuses(task)) {
    throw Error(ErrorCode::invalid_argument,
                fmt::format("the given plan's route, {}, cannot make this copy: {}; choose another route",
                            name_of(given.route), reason));
  }
  Plan plan = plan_for(task, given.route);
  plan.chunk_bytes = task.bytes;
  if (uses_ring(given.route)) {
    if (given.chunk_bytes == 0 || given.slots == 0 || given.streams == 0 || given.threads == 0) {
      throw Error(ErrorCode::invalid_argument,
                  "the given plan is staged, but its chunk_bytes, slots, streams or threads is 0; set each");
    }
    const std::size_t packed_bytes = given.route == Route::gaps ? task.strided.extent(Side::src).bytes
                                                                : task.bytes + task.batch.padding_bytes;
    plan.chunk_bytes = std::min({given.chunk_bytes, kMaxChunkBytes, packed_bytes});
    const std::size_t most_slots = std::min(given.slots, kMaxSlots);
    plan.slots = static_cast<unsigned>(std::min(most_slots, divide_up(packed_bytes, plan.chunk_bytes)));
    plan.streams = std::min({given.streams, task.asynchronous ? 1 : kMaxStreams, plan.slots});
    plan.threads = std::min(given.threads, costs().budget.threads);
    plan.store = given.store;
    plan.scatter = task.form == Form::contiguous ? Scatter::copy_engine : given.scatter;
    if (task.asynchronous && plan.scatter == Scatter::scratch) {
      plan.scatter = Scatter::in_place;
    }
  }
  return completed(task, repredicted(task, plan), kDirectRoute.predict(costs(), task, plan));
}

}  // namespace xferplan::detail
