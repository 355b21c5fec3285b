#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <thread>
#include <vector>

#include "base/units.hpp"
#include "engine/device/driver_scopes.hpp"

namespace xferplan::bench {

/// The staging ring that people write by hand: 8 threads fill one of 4 slots of 16 MiB, then one copy moves
/// it. Its threads spin between copies for as long as xferplan's do.
class FixedRing : detail::Immovable {
 public:
  static constexpr unsigned kThreads = 8;

  FixedRing();
  ~FixedRing();

  void upload(std::byte* device, const std::byte* host, std::size_t bytes);
  void download(std::byte* host, const std::byte* device, std::size_t bytes);

 private:
  static constexpr std::size_t kSlots = 4;
  static constexpr std::size_t kSlotBytes = 16 * detail::kMiB;

  [[nodiscard]] std::byte* slot(std::size_t offset) const { return ring_ + offset % (kSlots * kSlotBytes); }
  [[nodiscard]] cudaEvent_t event(std::size_t offset) const { return events_[offset / kSlotBytes % kSlots]; }
  void copy_in_parallel(std::byte* dst, const std::byte* src, std::size_t bytes);
  void copy_share(unsigned thread) const;
  void work(unsigned thread);

  std::byte* ring_ = nullptr;
  cudaStream_t stream_ = nullptr;
  std::array<cudaEvent_t, kSlots> events_{};

  std::byte* dst_ = nullptr;  ///< Null tells the threads to end.
  const std::byte* src_ = nullptr;
  std::size_t bytes_ = 0;
  std::atomic<unsigned> jobs_{0};
  std::atomic<unsigned> busy_{0};
  std::vector<std::jthread> threads_;
};

}  // namespace xferplan::bench
