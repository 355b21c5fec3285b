#include "engine/errand.hpp"

#include <xferplan/error.hpp>

#include "engine/cache_probe.hpp"
#include "engine/host/page_probe.hpp"
#include "engine/host/row_loops.hpp"
#include "engine/log.hpp"
#include "engine/pinning.hpp"
#include "engine/staging/blocking_run.hpp"
#include "engine/timing.hpp"

namespace xferplan::detail {
namespace {

/// Up to this size, CUDA's one thread is the faster if it finds the source in its own cache.
constexpr std::size_t kLargestHotBytes = 384 * kKiB;

Task task_for(const Cargo& cargo, const Order& order) {
  Task task = cargo.task();
  task.reuse = order.options->reuse;
  task.allow_register = order.options->allow_register;
  task.copy_engines_only = order.options->copy_engines_only;
  task.asynchronous = order.flight != nullptr;
  if (task.bytes >= kProbeFromBytes && task.memory == Memory::pageable && crosses_link(task.direction)) {
    if (const std::span<std::byte> host = cargo.host_range(); !host.empty()) {
      task.memory = probe_pages(host.data(), host.size(), task.direction);
    }
  }
  if (task.bytes >= kSmallestStagedBytes && task.bytes <= kLargestHotBytes && task.form == Form::contiguous &&
      task.direction == Direction::up && task.memory == Memory::pageable && !task.asynchronous) {
    task.may_use_ring = !is_in_own_cache(cargo.driver(), cargo.host_range());
  }
  return task;
}

/// Whether CUDA's asynchronous call returns at once and keeps the stream's order.
bool cuda_can_queue(const Endpoints& ends) {
  return ends.direction != Direction::host && ends.dst.space != Space::unregistered &&
         ends.src.space != Space::unregistered;
}

/// A kernel waits for a free multiprocessor, and unpinning for the whole GPU.
bool waits_for_gpu(const Plan& plan) { return uses_kernels(plan) || plan.route == Route::registered; }

}  // namespace

Errand::Errand(const Cargo& cargo, const Order& order)
    : cargo_(&cargo),
      driver_(&cargo.driver()),
      engine_(order.engine != nullptr ? order.engine : &engine_for(cargo.ends(), *order.options)),
      order_(order),
      task_(task_for(cargo, order)),
      plan_(order.options->plan ? model().adopt(task_, *order.options->plan) : model().plan(task_)),
      given_(order.options->plan.has_value()) {}

Plan Errand::run() {
  const RangeScope range(*driver_, "xferplan copy");
  const bool timed = order_.options->timed || engine_->logs();
  Timing timing;
  Clock::time_point begun;
  if ((timed || is_queued() || plan_.route != Route::direct) && driver_->is_capturing(order_.stream)) {
    const bool gave_way = is_queued() || plan_.route != Route::direct;
    go_direct(gave_way ? Fallback::capture : Fallback::none);
    is_queued() ? cargo_->queue_directly(order_.stream) : run_directly(*cargo_, order_.stream);
  } else {
    if (is_queued()) {
      order_.flight->depart(*driver_, engine_->logs());
    } else if (timed) {
      const Clock::time_point asked = Clock::now();
      await_turn();
      begun = Clock::now();
      timing.waiting_seconds = std::chrono::duration<double>(begun - asked).count();
      clock_.emplace();
    }
    avoid_obstacles();
    heed_back_offs();
    allow_for_sleep();
    while (!attempt()) {
    }
    plan_.may_block = plan_.may_block || (order_.flight != nullptr && !is_queued());
  }
  if (clock_) {
    finish(*driver_, order_.stream);
    timing.copy_seconds = seconds_since(begun);
    clock_->add_to(timing);
    plan_.timing = with_stages(timing, plan_);
  }
  Engine::note_busy(task_.after_idle || plan_.threads > 1 ? Engine::kRunBytes : plan_.bytes);
  if (engine_->logs()) {
    write_log(to_string(plan_) + (is_queued() ? "; queued" : ""));
  }
  return plan_;
}

bool Errand::replan(Fallback reason) {
  plan_ = model().plan(task_);
  plan_.fallback = reason;
  given_ = false;
  return false;
}

void Errand::go_direct(Fallback reason) {
  plan_ = model().direct(task_);
  plan_.fallback = reason;
  given_ = true;
}

bool Errand::block_instead(Fallback reason) {
  task_.asynchronous = false;
  plan_ = given_ ? model().adopt(task_, plan_) : model().plan(task_);
  plan_.fallback = reason;
  avoid_obstacles();
  return false;
}

void Errand::await_turn() {
  if (!std::exchange(has_turn_, true)) {
    driver_->await_turn(order_.stream);
  }
}

void Errand::avoid_obstacles() {
  const Fallback reason = plan_.route == Route::direct ? Fallback::none : engine_->obstacle(cargo_->ends());
  if (reason != Fallback::none) {
    go_direct(reason);
  }
}

void Errand::heed_back_offs() {
  BackOffs* const back_offs = engine_->back_offs();
  if (given_ || plan_.route == Route::direct || back_offs == nullptr) {
    return;
  }
  const Clock::time_point now = driver_->now();
  if (waits_for_gpu(plan_) && back_offs->of_gpu().advise(now) != BackOff::Advice::go) {
    task_.copy_engines_only = true;
    task_.allow_register = false;
    static_cast<void>(replan(Fallback::backed_off));
  }
  // CUDA's call is no choice for a queued copy of unpinned memory.
  if (uses_ring(plan_.route) && !is_queued()) {
    BackOff& host = back_offs->of_host(plan_);
    if (const BackOff::Advice advice = host.advise(now); advice != BackOff::Advice::go) {
      go_direct(Fallback::backed_off);
      asks_for_direct_time_ = advice == BackOff::Advice::rest_and_time ? &host : nullptr;
    }
  }
}

double Errand::over_baseline_since(Clock::time_point start) const {
  return std::chrono::duration<double>(driver_->now() - start).count() / plan_.baseline_seconds;
}

template <typename Action>
void Errand::watched(Action action) {
  const Clock::time_point start = driver_->now();
  action();
  if (BackOffs* const back_offs = engine_->back_offs(); back_offs != nullptr && !given_) {
    BackOff& back_off = waits_for_gpu(plan_) ? back_offs->of_gpu() : back_offs->of_host(plan_);
    back_off.note_plan(over_baseline_since(start), plan_.predicted_seconds / plan_.baseline_seconds, start);
  }
}

bool Errand::attempt() {
  if (plan_.route == Route::direct) {
    return run_direct();
  }
  if (!is_queued()) {
    // Before slots are taken, so that a copy behind a long kernel holds none.
    await_turn();
  }
  if (plan_.route == Route::registered) {
    return is_queued() ? block_instead(plan_.fallback) : run_registered();
  }
  const DeviceScope scope(*driver_, engine_->device());
  // A default stream's handle has come to name another GPU's stream, if the context changed.
  const bool renamed = scope.switched() && is_default_stream(order_.stream);
  if (is_queued() && (renamed || !driver_->owns(order_.stream))) {
    return block_instead(Fallback::foreign_context);
  }
  if (renamed) {
    driver_->await_turn(order_.stream);
  }
  if (plan_.route == Route::kernel && !driver_->owns(order_.stream)) {
    task_.copy_engines_only = true;
    return replan(Fallback::foreign_context);
  }
  const std::shared_ptr<Workshop> workshop = engine_->workshop(scope);
  try {
    return run_in_workshop(*workshop);
  } catch (const Error&) {
    if (plan_.route != Route::kernel) {
      throw;
    }
    // The memory could not be mapped, or the kernel not launched. A GPU that has failed fails the next route
    // too.
    task_.copy_engines_only = true;
    given_ = false;
    return is_queued() ? block_instead(Fallback::kernels) : replan(Fallback::kernels);
  }
}

bool Errand::run_direct() {
  if (asks_for_direct_time_ != nullptr) {
    await_turn();
    const Clock::time_point start = driver_->now();
    run_directly(*cargo_, order_.stream);
    finish(*driver_, order_.stream);
    asks_for_direct_time_->note_direct(over_baseline_since(start));
  } else if (!is_queued()) {
    run_directly(*cargo_, order_.stream);
  } else if (cuda_can_queue(cargo_->ends())) {
    cargo_->queue_directly(order_.stream);
  } else {
    // CUDA promises no order for these, least of all from host to host.
    await_turn();
    return block_instead(plan_.fallback);
  }
  return true;
}

bool Errand::run_registered() {
  const RangeScope range(*driver_, "registered");
  const std::span<std::byte> host = cargo_->host_range();
  try {
    const DeviceScope scope(*driver_, engine_->device());
    pin_as_allowed(*driver_, host.data(), host.size(), task_.direction == Direction::up);
  } catch (const Error&) {
    task_.allow_register = false;
    return replan(Fallback::pinned_memory);
  }
  watched([&] {
    const Finally unpin([&] { driver_->unpin(host.data()); });
    queue_to_the_end(*driver_, order_.stream, [&] { cargo_->queue_directly(order_.stream); });
  });
  return true;
}

void Errand::allow_for_sleep() {
  const unsigned helpers = plan_.threads - 1;
  if (given_ || is_queued() || helpers == 0 || engine_->has_awake(helpers)) {
    return;
  }
  task_.after_idle = true;
  static_cast<void>(replan(plan_.fallback));
  if (plan_.threads == 1 && Engine::is_in_a_run()) {
    // They wake while this copy runs, and so cost the next one nothing.
    const DeviceScope scope(*driver_, engine_->device());
    engine_->workshop(scope)->stager().workers().muster(helpers);
  }
}

bool Errand::run_in_workshop(Workshop& workshop) {
  if (uses_kernels(plan_) && !workshop.load_kernels()) {
    task_.copy_engines_only = true;
    return replan(Fallback::kernels);
  }
  // A CPU reads write-combined memory a hundred times slower than the link does.
  if (!given_ && uses_ring(plan_.route) && cargo_->ends().src.space == Space::pinned &&
      driver_->is_write_combined(at_address(cargo_->ends().src.base))) {
    task_.may_use_ring = false;
    return replan(plan_.fallback);
  }
  Ring::Lease table = workshop.stager().take_block(cargo_->table_bytes());
  if (table.slots().empty() && cargo_->table_bytes() > 0) {
    task_.may_use_ring = false;
    return replan(Fallback::pinned_memory);
  }
  const Gear gear{.table = table.first()};
  const RangeScope range(*driver_, uses_ring(plan_.route) ? "staged" : "kernel");

  if (is_queued() && (uses_ring(plan_.route) || cargo_->table_bytes() > 0)) {
    std::shared_ptr<Job> job = workshop.dispatcher().queue(*cargo_, plan_, std::move(table), order_.stream,
                                                           order_.flight->is_timed());
    if (job == nullptr) {
      return block_instead(plan_.fallback);
    }
    order_.flight->add(std::move(job));
  } else if (is_queued()) {
    cargo_->queue_kernel(gear, order_.stream);
  } else if (plan_.route == Route::kernel) {
    watched([&] {
      queue_to_the_end(*driver_, order_.stream, [&] { cargo_->queue_kernel(gear, order_.stream); });
    });
  } else {
    return run_staged(workshop, gear);
  }
  return true;
}

bool Errand::run_staged(Workshop& workshop, Gear gear) {
  std::shared_ptr<std::byte> scratch;
  if (plan_.scatter == Scatter::scratch) {
    scratch = workshop.scratch().take(scratch_bytes(plan_));
    if (scratch == nullptr) {
      task_.may_use_scratch = false;
      return replan(Fallback::device_memory);
    }
    gear.scratch = scratch.get();
  }
  const std::unique_ptr<Stager::Seat> seat = workshop.stager().reserve(plan_);
  if (seat == nullptr) {
    task_.may_use_ring = false;
    return replan(plan_.fallback);
  }
  if (plan_.fallback != Fallback::none && plan_.fallback != Fallback::backed_off) {
    plan_ = model().repredicted(task_, given_ ? plan_ : with_best_crew(model().costs(), task_, plan_));
  }
  const Sides sides = cargo_->sides(plan_, gear);
  const auto run = [&] {
    stage(*driver_, *seat, plan_, *sides.host, sides.device.get(), pages_to_populate(*cargo_, plan_),
          clock_ ? &*clock_ : nullptr);
  };
  // No prediction covers a disk.
  sides.host->may_block() ? run() : watched(run);
  return true;
}

}  // namespace xferplan::detail
