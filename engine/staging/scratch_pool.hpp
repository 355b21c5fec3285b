#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "base/clock.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::detail {

/// Bounded device memory, allocated as copies need it and kept, since freeing waits for the whole GPU.
/// Safe from many threads.
class ScratchPool : Immovable {
 public:
  ScratchPool(Driver& driver, std::size_t limit_bytes) : driver_(driver), unallocated_bytes_(limit_bytes) {}

  /// Null if that much is not available now. The buffer returns to the pool when its last owner lets go.
  [[nodiscard]] std::shared_ptr<std::byte> take(std::size_t bytes);

  /// Skip it once the CUDA context is gone, which has freed everything already.
  void free() noexcept;

 private:
  struct Buffer {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    bool lent = false;
  };

  Driver& driver_;
  std::mutex mutex_;  ///< Held across CUDA calls, so never taken by a worker.
  std::list<Buffer> buffers_;
  std::size_t unallocated_bytes_;
  Clock::time_point retry_at_;
};

}  // namespace xferplan::detail
