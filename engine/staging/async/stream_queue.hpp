#pragma once

#include <list>
#include <mutex>

#include "engine/staging/async/job.hpp"
#include "engine/staging/chunk_scheduler.hpp"
#include "engine/staging/populate.hpp"
#include "engine/staging/stager.hpp"

namespace xferplan::detail {

/// One stream's jobs, in the stream's order, on one channel. It is open while it has jobs or a passenger: the
/// one thread that may add them. Workers drive it without CUDA and without waiting, so a gate in the stream
/// is opened by nothing but the operations queued before it.
class StreamQueue final : public PolledWork {
 public:
  ~StreamQueue() override;

  /// Makes the caller the passenger, if the queue is open for that stream and has none.
  [[nodiscard]] bool claim(std::uint64_t stream_id);
  /// Opens it with the caller as its passenger.
  void open(std::uint64_t stream_id, std::unique_ptr<Stager::ChannelLease> lease);
  [[nodiscard]] bool is_open();
  /// How much of that stream's queue its jobs may still take.
  [[nodiscard]] std::size_t operations_in(std::uint64_t stream_id);

  // For the passenger.

  [[nodiscard]] Channel& channel() const { return lease_->channel(); }
  /// What the stream's copies take turns in. It may be null.
  [[nodiscard]] std::shared_ptr<const Ring::Lease>& slots() { return slots_; }
  void add(std::shared_ptr<Job> job);
  void release_claim() noexcept;

  bool poll() noexcept override;

 private:
  /// Each is true if it changed anything.
  bool step();
  bool start();
  bool advance_chunks();
  bool finish_cancelled();

  void end_job();
  /// With the mutex held.
  void close_if_unused();
  [[nodiscard]] SliceQueue& slices() const { return lease_->workers().queue(lease_->channel_index()); }

  std::mutex mutex_;  ///< Never held across a CUDA call.
  std::unique_ptr<Stager::ChannelLease> lease_;
  std::uint64_t stream_id_ = 0;
  bool is_claimed_ = false;
  std::list<std::shared_ptr<Job>> jobs_;  ///< An empty deque would allocate, for each of the channels.
  std::size_t operations_ = 0;
  std::shared_ptr<const Ring::Lease> slots_;

  // For the worker that holds `driving_`.
  alignas(kFalseSharingBytes) std::atomic<bool> driving_{false};
  Job* job_ = nullptr;
  std::optional<WorkerPool::ActiveChannel> active_;
  Block populated_;
  bool populating_ = false;
  std::optional<ChunkScheduler> scheduler_;
};

}  // namespace xferplan::detail
