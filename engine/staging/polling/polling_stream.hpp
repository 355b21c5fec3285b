#pragma once

#include <atomic>

#include "engine/device/driver_scopes.hpp"
#include "engine/staging/block.hpp"

namespace xferplan::detail {

/// A private stream for polling kernels, with the flags through which the host steers them. One copy at a
/// time uses it. Its kernels run in order, so a late one ends before the next starts.
class PollingStream : Immovable {
 public:
  static constexpr std::size_t kCounterBytes = 2 * sizeof(PollingCounters);

  /// `flags` is pinned memory for a PollingFlags, and `counters` is device memory. The kernels must be
  /// loaded. It may wait for running kernels. Throws Error.
  PollingStream(Driver& driver, const Block& flags, DeviceAddress counters);

  [[nodiscard]] StreamHandle handle() const { return stream_; }

  /// Numbers the job and its slices, and points it at the flags.
  void begin(PollingJob& job);
  /// Call it once the job's kernel is queued.
  void note_launched() { ++launches_; }

  // For any thread that works on the job.

  void note_host_finished(const PollingJob& job, std::size_t slice) const {
    std::atomic_ref(flags_->positions[slice % job.positions].host)
        .store(job.first_sequence + slice, std::memory_order_release);
  }
  [[nodiscard]] bool has_gpu_finished(const PollingJob& job, std::size_t slice) const {
    return std::atomic_ref(flags_->positions[slice % job.positions].gpu).load(std::memory_order_acquire) >=
           job.first_sequence + slice;
  }

  /// Of the latest launch.
  enum class Kernel : std::uint8_t { not_started, running, left };
  [[nodiscard]] Kernel kernel() const;
  /// From now on, the kernel touches the copy's memory only while kernel() says that it is running.
  void revoke() const;

 private:
  PollingFlags* flags_;
  DeviceAddress flags_address_;
  DeviceAddress counters_;
  StreamHandle stream_;
  std::uint64_t launches_ = 0;
  std::uint64_t next_sequence_ = 1;
};

}  // namespace xferplan::detail
