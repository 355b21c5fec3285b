#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <optional>

#include "base/clock.hpp"
#include "engine/staging/polling/polling_stream.hpp"

namespace xferplan::detail {

enum class PolledOutcome : std::uint8_t {
  done,
  gpu_is_full,  ///< The kernel did not start in time.
  stalled,      ///< It started, and then it or a thread stopped moving slices.
};

/// A context's polling streams. It lends none for a while after a kernel had to be revoked. Safe from many
/// threads.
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
    Lease stream;  ///< Null if there is none to lend.
    /// Set if that is because of a revoked kernel, to how its copy ended.
    std::optional<PolledOutcome> resting_after = std::nullopt;
  };
  [[nodiscard]] Loan take(bool may_rest);
  void note_outcome(PolledOutcome outcome);

  /// Skip it once the CUDA context is gone.
  void release() noexcept;

 private:
  Driver& driver_;
  std::mutex preparing_;  ///< Held across CUDA calls.
  void* counters_ = nullptr;

  std::mutex mutex_;
  std::array<std::unique_ptr<PollingStream>, kStreams> streams_;
  std::array<bool, kStreams> lent_{};
  Clock::duration next_rest_{};
  Clock::time_point rest_until_;
  PolledOutcome last_failure_ = PolledOutcome::stalled;
};

}  // namespace xferplan::detail
