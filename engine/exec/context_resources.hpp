#pragma once

#include <atomic>

#include "engine/staging/async/dispatcher.hpp"
#include "engine/staging/scratch_pool.hpp"
#include "engine/staging/stager.hpp"

namespace xferplan::detail {

/// All that an engine holds in one CUDA context, which must be current in every call. Safe from many threads.
class ContextResources : Immovable {
 public:
  ContextResources(Driver& driver, const Placement& placement, std::uint64_t context_id)
      : driver_(driver),
        stager_(driver, placement),
        scratch_(driver, placement.budget.scratch_bytes),
        dispatcher_(driver, stager_, context_id) {}

  [[nodiscard]] Stager& stager() { return stager_; }
  [[nodiscard]] ScratchPool& scratch() { return scratch_; }
  [[nodiscard]] Dispatcher& dispatcher() { return dispatcher_; }

  [[nodiscard]] bool has_kernels() const { return has_kernels_; }
  /// False if the kernels cannot run on this GPU. Loading may wait for the GPU to fall idle.
  [[nodiscard]] bool load_kernels();

  /// Does all the set-up that copies would otherwise do lazily, except for scratch memory.
  void prepare();

  /// Waits for asynchronous copies and gives everything back, before destruction. Skip it once the CUDA
  /// context is gone.
  void release() noexcept;

 private:
  Driver& driver_;
  std::atomic<bool> has_kernels_{false};
  std::atomic<Clock::time_point> retry_kernels_at_{};
  Stager stager_;
  ScratchPool scratch_;
  Dispatcher dispatcher_;
};

}  // namespace xferplan::detail
