#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "engine/staging/polling/polling_stream.hpp"

namespace xferplan::detail {

/// A context's polling streams. Safe from many threads.
class PollingPool : Immovable {
 public:
  /// For an upload and a download. Further copies would only compete for the link, and hold more
  /// multiprocessors.
  static constexpr std::size_t kStreams = 2;
  static constexpr std::size_t kFlagBytes = kStreams * sizeof(PollingFlags);

  struct Return {
    void operator()(PollingStream* stream) const noexcept;
    PollingPool* pool;
  };
  using Lease = std::unique_ptr<PollingStream, Return>;

  explicit PollingPool(Driver& driver) : driver_(driver) {}

  /// `flags` holds kFlagBytes of pinned memory. The kernels must be loaded. It may wait for running kernels,
  /// and leaves out what cannot be had.
  void prepare(const Block& flags);

  struct Loan {
    Lease stream;              ///< Null if there is none to lend.
    bool gpu_is_full = false;  ///< That is because a revoked kernel has yet to start.
  };
  [[nodiscard]] Loan take();

  /// Skip it once the CUDA context is gone.
  void release() noexcept;

 private:
  Driver& driver_;
  std::mutex preparing_;  ///< Held across CUDA calls.
  void* counters_ = nullptr;

  std::mutex mutex_;
  std::array<std::unique_ptr<PollingStream>, kStreams> streams_;
  std::array<bool, kStreams> lent_{};
};

}  // namespace xferplan::detail
