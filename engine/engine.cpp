#include "engine/engine.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <xferplan/error.hpp>

#include "engine/host/page_probe.hpp"
#include "engine/pinning.hpp"
#include "planner/size_text.hpp"

namespace xferplan::detail {
namespace {

/// From this size on, the system call that tells kinds of pages apart costs under 2% of the copy.
constexpr std::size_t kProbeFromBytes = kMiB;

Request request_for(const Cargo& cargo, const Options& options) {
  Request request = cargo.request();
  request.reuse = options.reuse;
  request.allow_register = options.allow_register;
  if (request.bytes >= kProbeFromBytes && request.memory == Memory::pageable &&
      crosses_link(request.direction)) {
    if (const std::span<std::byte> host = cargo.host_range(); !host.empty()) {
      request.memory = probe_pages(host.data(), host.size(), request.direction);
    }
  }
  return request;
}

[[gnu::hot]] void run_direct(const Cargo& cargo, StreamHandle stream) {
  Driver& driver = cargo.driver();
  if (is_default_stream(stream)) {
    cargo.copy_directly(stream);
    return;
  }
  const bool captured = driver.is_capturing(stream);
  // CUDA may read an unpinned source at the time of the call, ahead of earlier work that writes it.
  if (!captured && cargo.ends().source == Space::unregistered) {
 driver.await_turn(stream);
  }
  cargo.queue_directly(stream);
  if (!captured) {
    driver.synchronize(stream);
  }
}

Limits limits_of(const Budget& budget) { return {budget.threads, budget.pinned_bytes}; }

}  // namespace

Engine::Engine(Driver& driver, const ContextOptions& options)
    : driver_(driver),
      environment_(Environment::read()),
      site_(Site::survey(driver, options.device)),
      placement_(site_.placement(environment_.under(options.limits))),
      planner_([&] {
        const Profile profile = profile_for(options);
        Budget budget = placement_.budget;
        if (profile.data().borrowed && site_.gpu.shares_host_memory) {
          budget.pinned_bytes = 0;
        }
        return Planner(profile, limits_of(budget));
      }()) {}

Engine::~Engine() {
  try {
    if (stager_ != nullptr) {
      const DeviceScope scope(driver_, device());
      if (scope.context_id() == stager_context_id_) {
        stager_->release();
      }
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): without a context, CUDA holds nothing.
  }
}

Profile Engine::profile_for(const ContextOptions& options) const {
  if (options.profile || environment_.disable) {
    return options.profile ? *options.profile : Profile::embedded();
  }
  const ChosenProfile chosen = choose_profile(site_.machine, environment_);
  if (!chosen.file.empty()) {
    log(fmt::format("GPU {} uses the profile {}", device(), chosen.file.string()));
  }
  for (const std::string& note : chosen.notes) {
    log(note);
  }
  return chosen.profile;
}

void Engine::log(std::string_view line) const {
  if (environment_.log) {
    // One write, so that threads' lines do not mix. A closed stream must not fail the copy.
    static_cast<void>(std::fputs(fmt::format("xferplan: {}\n", line).c_str(), stderr));
  }
}

std::shared_ptr<Stager> Engine::stager(const DeviceScope& scope) {
  const std::scoped_lock lock(mutex_);
  if (stager_ == nullptr || stager_context_id_ != scope.context_id()) {
    stager_ = std::make_shared<Stager>(driver_, placement_);
    stager_context_id_ = scope.context_id();
  }
  return stager_;
}

void Engine::prepare() {
  if (!environment_.disable) {
    const DeviceScope scope(driver_, device());
    stager(scope)->prepare();
  }
}

std::size_t Engine::pinned_bytes() const {
  const std::scoped_lock lock(mutex_);
  return stager_ != nullptr ? stager_->pinned_bytes() : 0;
}

Fallback Engine::obstacle(const Cargo& cargo, StreamHandle stream) const {
  if (environment_.disable) {
    return Fallback::disabled;
  }
  if (driver_.is_capturing(stream)) {
    return Fallback::capture;
  }
  const Allocation& memory = cargo.ends().device;
  return memory.device == device() && driver_.in_primary_context(memory) ? Fallback::none
                                                                         : Fallback::foreign_context;
}

void Engine::note_busy(std::size_t bytes) {
  if (bytes >= kSmallestStagedBytes) {
    last_busy_.store(Clock::now(), std::memory_order_relaxed);
  }
}

[[gnu::hot]] void Engine::copy_unplanned(void* dst, const void* src, std::size_t bytes, StreamHandle stream) {
  const RangeScope range(driver_, "xferplan copy");
  run_direct(ContiguousCargo(driver_, {}, dst, src, bytes), stream);
  note_busy(bytes);
}

Plan Engine::allow_for_sleep(Request& request, const Plan& awake) {
  const DeviceScope scope(driver_, device());
  const std::shared_ptr<Stager> held = stager(scope);
  if (held->workers().are_awake(awake.threads - 1)) {
    return awake;
  }
  request.after_idle = true;
  const Plan plan = model().plan(request);
  if (plan.route == Route::direct && is_in_a_run()) {
    // They wake while this copy runs, and so cost the next one nothing.
    held->workers().muster(awake.threads - 1);
  }
  return plan;
}

Plan Engine::copy(const Cargo& cargo, StreamHandle stream, const Options& options) {
  const RangeScope range(driver_, "xferplan copy");
  const Clock::time_point start = environment_.log ? Clock::now() : Clock::time_point{};
  const Request request = request_for(cargo, options);
  Plan plan = options.plan ? model().adopt(request, *options.plan) : model().plan(request);
  if (plan.route == Route::direct) {
    run_direct(cargo, stream);
  } else {
    plan = run_planned(cargo, stream, request, plan, options.plan.has_value());
  }
  note_busy(request.bytes);
  if (environment_.log) {
    log(fmt::format("{}; took {}", to_string(plan), format_seconds(seconds_since(start))));
  }
  return plan;
}

Plan Engine::run_planned(const Cargo& cargo, StreamHandle stream, Request request, Plan plan, bool given) {
  Fallback fallback = obstacle(cargo, stream);
  if (fallback == Fallback::none && !given && plan.threads > 1) {
    plan = allow_for_sleep(request, plan);
  }
  if (fallback == Fallback::none && plan.route == Route::registered) {
    if (run_registered(cargo, stream)) {
      return plan;
    }
    request.allow_register = false;
    plan = model().plan(request);
    plan.fallback = Fallback::pinned_memory;
    given = false;
  }
  if (fallback == Fallback::none && plan.route == Route::staged) {
    if (run_staged(cargo, stream, request, plan, given)) {
      return plan;
    }
    plan.fallback = Fallback::pinned_memory;
  }
  fallback = fallback == Fallback::none ? plan.fallback : fallback;
  plan = model().direct(request);
  plan.fallback = fallback;
  run_direct(cargo, stream);
  return plan;
}

bool Engine::run_registered(const Cargo& cargo, StreamHandle stream) {
  const RangeScope range(driver_, "registered");
  const std::span<std::byte> host = cargo.host_range();
  try {
    const DeviceScope scope(driver_, device());
    pin_as_allowed(driver_, host.data(), host.size(), cargo.ends().direction == Direction::up);
  } catch (const Error&) {
    return false;
  }
  const Finally unpin([&] { driver_.unpin(host.data()); });
  cargo.queue_directly(stream);
  driver_.synchronize(stream);
  return true;
}

bool Engine::run_staged(const Cargo& cargo, StreamHandle stream, const Request& request, Plan& plan,
                        bool given) {
  const RangeScope range(driver_, "staged");
  // Before slots are taken, so that a copy behind a long kernel holds none.
  driver_.await_turn(stream);
  const DeviceScope scope(driver_, device());
  if (scope.switched() && is_default_stream(stream)) {
 driver_.await_turn(stream);
  }
  const std::shared_ptr<Stager> held = stager(scope);
  const std::unique_ptr<Stager::Seat> seat = held->reserve(plan);
  if (seat == nullptr) {
    return false;
  }
  if (plan.fallback != Fallback::none) {
    plan = model().repredicted(request, given ? plan : with_best_crew(model().costs(), request, plan));
  }
  stage(*seat, plan, cargo, cargo.device_side(plan).get());
  return true;
}

}  // namespace xferplan::detail
