#pragma once

#include <list>
#include <mutex>

#include "engine/staging/async/job.hpp"
#include "engine/staging/chunk_scheduler.hpp"
#include "engine/staging/populate.hpp"
#include "engine/staging/stager.hpp"

namespace xferplan::detail {

/// One stream's jobs, in the stream's order, on one lane. It is open while it has jobs or a passenger: the
/// one thread that may add them. Workers drive it without CUDA and without waiting, so a gate in the stream
/// is opened by nothing but the operations queued before it.
class Track final : public Duty {
 public:
  ~Track() override;

  /// Makes the caller the passenger, if the track is open for that stream and has none.
  [[nodiscard]] bool board(std::uint64_t stream_id);
  /// Opens it with the caller as its passenger.
  void open(std::uint64_t stream_id, std::unique_ptr<Stager::Seat> seat);
  [[nodiscard]] bool is_open();
  /// How much of that stream's queue its jobs may still take.
  [[nodiscard]] std::size_t operations_in(std::uint64_t stream_id);

  // For the passenger.

  [[nodiscard]] Lane& lane() const { return seat_->lane(); }
  /// What the stream's copies take turns in. It may be null.
  [[nodiscard]] std::shared_ptr<const Ring::Lease>& slots() { return slots_; }
  void add(std::shared_ptr<Job> job);
  void alight() noexcept;

  bool attend() noexcept override;

 private:
  /// Each is true if it changed anything.
  bool step();
  bool start();
  bool convey();
  bool wind_down();

  void end_job();
  /// With the mutex held.
  void close_if_unused();
  [[nodiscard]] PieceQueue& pieces() const { return seat_->workers().queue(seat_->lane_index()); }

  std::mutex mutex_;  ///< Never held across a CUDA call.
  std::unique_ptr<Stager::Seat> seat_;
  std::uint64_t stream_id_ = 0;
  bool has_passenger_ = false;
  std::list<std::shared_ptr<Job>> jobs_;  ///< An empty deque would allocate, for each of the lanes.
  std::size_t operations_ = 0;
  std::shared_ptr<const Ring::Lease> slots_;

  // For the worker that holds `driving_`.
  alignas(kApart) std::atomic<bool> driving_{false};
  Job* job_ = nullptr;
  std::optional<WorkerPool::Shift> shift_;
  Block populated_;
  bool populating_ = false;
  std::optional<Conveyor> conveyor_;
};

}  // namespace xferplan::detail
