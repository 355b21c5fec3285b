// How an executor runs each route, with what it can borrow.

#include <xferplan/error.hpp>

#include "engine/device/pinning.hpp"
#include "engine/exec/executor.hpp"
#include "engine/host/row_loops.hpp"
#include "engine/staging/blocking_run.hpp"

namespace xferplan::detail {
namespace {

/// Whether CUDA's asynchronous call returns at once and keeps the stream's order.
bool cuda_can_queue(const Endpoints& ends) {
  return ends.direction != Direction::host && ends.dst.space != Space::unregistered &&
         ends.src.space != Space::unregistered;
}

}  // namespace

double CopyExecutor::over_baseline_since(Clock::time_point start) const {
  return std::chrono::duration<double>(driver_->now() - start).count() / plan_.baseline_seconds;
}

template <typename Action>
void CopyExecutor::watched(Action action) {
  const Clock::time_point start = driver_->now();
  action();
  if (BackOffs* const back_offs = engine_->back_offs(); back_offs != nullptr && !given_) {
    BackOff& back_off = waits_for_gpu() ? back_offs->of_gpu() : back_offs->of_host(plan_);
    back_off.note_plan(over_baseline_since(start), plan_.predicted_seconds / plan_.baseline_seconds, start);
  }
}

bool CopyExecutor::attempt() {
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
  const bool renamed = scope.switched() && is_default_stream(call_.stream);
  if (is_queued() && (renamed || !driver_->owns(call_.stream))) {
    return block_instead(Fallback::foreign_context);
  }
  if (renamed) {
    driver_->await_turn(call_.stream);
  }
  if (plan_.route == Route::kernel && !driver_->owns(call_.stream)) {
    task_.copy_engines_only = true;
    return replan(Fallback::foreign_context);
  }
  const std::shared_ptr<ContextResources> resources = engine_->resources(scope);
  try {
    return run_in_resources(*resources);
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

void CopyExecutor::run_batch_beside_legacy_stream() {
  const DeviceScope scope(*driver_, engine_->device());
  const std::shared_ptr<ContextResources> resources = engine_->resources(scope);
  const StreamPool::Lease lease(resources->stager().streams(), 1);
  StreamHandle stream = lease.streams().empty() ? call_.stream : lease.streams().front();
  queue_to_the_end(*driver_, stream, [&] { descriptor_->queue_directly(stream); });
}

bool CopyExecutor::run_direct() {
  if (asks_for_direct_time_ != nullptr) {
    await_turn();
    const Clock::time_point start = driver_->now();
    run_directly(*descriptor_, call_.stream);
    finish(*driver_, call_.stream);
    asks_for_direct_time_->note_direct(over_baseline_since(start));
  } else if (!is_queued() && task_.form == Form::batch && is_legacy_stream(call_.stream)) {
    // CUDA's batch call refuses the legacy stream.
    await_turn();
    run_batch_beside_legacy_stream();
  } else if (!is_queued()) {
    run_directly(*descriptor_, call_.stream);
  } else if (cuda_can_queue(descriptor_->ends())) {
    descriptor_->queue_directly(call_.stream);
  } else {
    // CUDA promises no order for these, least of all from host to host.
    await_turn();
    return block_instead(plan_.fallback);
  }
  return true;
}

bool CopyExecutor::run_registered() {
  const RangeScope range(*driver_, "registered");
  const std::span<std::byte> host = descriptor_->host_range();
  try {
    const DeviceScope scope(*driver_, engine_->device());
    pin_as_allowed(*driver_, host.data(), host.size(), task_.direction == Direction::up);
  } catch (const Error&) {
    task_.allow_register = false;
    return replan(Fallback::pinned_memory);
  }
  watched([&] {
    const Finally unpin([&] { driver_->unpin(host.data()); });
    queue_to_the_end(*driver_, call_.stream, [&] { descriptor_->queue_directly(call_.stream); });
  });
  return true;
}

bool CopyExecutor::get_kernels(ContextResources& resources) {
  if (is_queued() && !resources.has_kernels()) {
    // Loading may wait for unrelated kernels. But a copy that would overfill its stream's queue blocks
    // anyway.
    if (!given_ && descriptor_->direct_calls() <= kQueueOperations) {
      return false;
    }
    plan_.may_block = true;
  }
  return resources.load_kernels();
}

bool CopyExecutor::run_in_resources(ContextResources& resources) {
  if (uses_kernels(plan_) && !get_kernels(resources)) {
    task_.copy_engines_only = true;
    return replan(Fallback::kernels);
  }
  // A CPU reads write-combined memory a hundred times slower than the link does.
  if (!given_ && uses_ring(plan_.route) && descriptor_->ends().src.space == Space::pinned &&
      driver_->is_write_combined(at_address(descriptor_->ends().src.base))) {
    task_.may_use_ring = false;
    return replan(plan_.fallback);
  }
  Ring::Lease table = resources.stager().take_block(descriptor_->table_bytes());
  if (table.slots().empty() && descriptor_->table_bytes() > 0) {
    task_.may_use_ring = false;
    return replan(Fallback::pinned_memory);
  }
  const AuxBuffers aux{.table = table.first()};
  const RangeScope range(*driver_, uses_ring(plan_.route) ? "staged" : "kernel");

  if (is_queued() && (uses_ring(plan_.route) || descriptor_->table_bytes() > 0)) {
    std::shared_ptr<Job> job = resources.dispatcher().queue(*descriptor_, plan_, std::move(table),
                                                            call_.stream, call_.state->is_timed());
    if (job == nullptr) {
      return block_instead(plan_.fallback);
    }
    call_.state->add(std::move(job));
  } else if (is_queued()) {
    descriptor_->queue_kernel(aux, call_.stream);
  } else if (plan_.route == Route::kernel) {
    watched([&] {
      queue_to_the_end(*driver_, call_.stream, [&] { descriptor_->queue_kernel(aux, call_.stream); });
    });
  } else {
    return run_staged(resources, aux);
  }
  return true;
}

bool CopyExecutor::run_staged(ContextResources& resources, AuxBuffers aux) {
  std::shared_ptr<std::byte> scratch;
  if (plan_.scatter == Scatter::scratch) {
    scratch = resources.scratch().take(scratch_bytes(plan_));
    if (scratch == nullptr) {
      task_.may_use_scratch = false;
      return replan(Fallback::device_memory);
    }
    aux.scratch = scratch.get();
  }
  const unsigned planned_streams = plan_.streams;
  const std::unique_ptr<Stager::ChannelLease> lease = resources.stager().reserve(plan_, call_.stream);
  if (lease == nullptr) {
    task_.may_use_ring = false;
    return replan(plan_.fallback);
  }
  if (plan_.fallback != Fallback::none && plan_.fallback != Fallback::backed_off) {
    plan_ = model().repredicted(task_, given_ ? plan_ : with_best_host_config(model().costs(), task_, plan_));
  } else if (plan_.streams != planned_streams) {
    plan_ = model().repredicted(task_, plan_);
  }
  const Sides sides = descriptor_->sides(plan_, aux);
  const auto run = [&] {
    stage(*driver_, *lease, plan_, *sides.host, sides.device.get(), pages_to_populate(*descriptor_, plan_),
          clock_ ? &*clock_ : nullptr);
  };
  // No prediction covers a disk.
  sides.host->may_block() ? run() : watched(run);
  return true;
}

}  // namespace xferplan::detail
