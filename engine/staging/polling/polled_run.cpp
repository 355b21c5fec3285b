#include "engine/staging/polling/polled_run.hpp"

#include <algorithm>
#include <bit>
#include <thread>
#include <utility>

#include "engine/staging/spin_wait.hpp"

namespace xferplan::detail {
namespace {

/// An idle GPU starts a kernel within 20 us, and within 100 us after a pause.
constexpr std::chrono::microseconds kLongestStart{200};
/// Longer than a scheduler's tick, for which a worker may lose its CPU.
constexpr std::chrono::milliseconds kLongestStall{5};
/// More do not speed up the link.
constexpr std::uint32_t kMostBlocks = 32;
/// A worker moves this much before it looks at other copies.
constexpr std::size_t kTurnBytes = kMiB;

PollingJob job_for(const Capabilities& gpu, const Plan& plan, std::size_t packed_bytes,
                   std::span<const Block> slots) {
  static_assert(std::tuple_size_v<decltype(PollingJob::slots)> == kMaxSlots);
  const std::size_t slot_bytes = round_up(plan.chunk_bytes, kMinSlotBytes);
  // Short slices start and end a copy sooner, and long ones need fewer flags.
  const std::size_t slice_bytes = std::clamp(std::bit_ceil(2 * slot_bytes * slots.size() / kMostPositions),
                                             kSmallestSliceBytes, kMinSlotBytes);
  PollingJob job{.up = plan.direction == Direction::up,
                 .bytes = packed_bytes,
                 .slice_bytes = static_cast<std::uint32_t>(slice_bytes),
                 .slices = static_cast<std::uint32_t>(divide_up(packed_bytes, slice_bytes)),
                 .positions_in_slot = static_cast<std::uint32_t>(slot_bytes / slice_bytes)};
  job.positions = static_cast<std::uint32_t>(std::min(kMostPositions, slots.size() * job.positions_in_slot));
  // The other multiprocessors stay free for the application's kernels.
  job.blocks = std::min({kMostBlocks, job.slices, std::max(gpu.multiprocessors / 4, 1U)});
  std::ranges::transform(slots, job.slots.begin(), &Block::device);
  return job;
}

/// The host's part of a polled copy. The worker pool hands threads turns, and within a turn they claim slices
/// from a counter of this copy's own. A claim from the pool takes four times as long when all threads contend
/// for it.
class PolledCopy final : public HostSide {
 public:
  PolledCopy(Driver& driver, const HostSide& side, const PollingStream& stream, const PollingJob& job,
             std::span<const Block> slots)
      : driver_(driver), side_(side), stream_(stream), job_(job), slots_(slots) {}

  /// Enough that all threads get one, and that all slices are moved.
  [[nodiscard]] std::size_t turns(unsigned threads) const {
    return std::max<std::size_t>(std::min(threads, job_.slices), divide_up(job_.bytes, kTurnBytes));
  }

  /// One turn.
  void move(std::size_t /*turn*/, std::size_t /*one*/, std::byte* /*unused*/) const override {
    const bool is_caller = std::this_thread::get_id() == caller_;
    for (std::size_t moved = 0; moved < kTurnBytes; moved += job_.slice_bytes) {
      const std::size_t slice = next_slice_.fetch_add(1, std::memory_order_relaxed);
      // An upload needs the last lap's slice gone from the position, and a download its own slice there.
      const std::size_t lag = job_.up ? job_.positions : 0;
      if (slice >= job_.slices ||
          !wait(is_caller, [&] { return slice < lag || stream_.has_gpu_finished(job_, slice - lag); })) {
        return;
      }
      try {
        move_slice(slice);
      } catch (...) {
        stop();
        throw;
      }
    }
  }

  /// False if the copy was stopped first. Any thread stops it if no slice has been claimed for long: the
  /// caller may be held up in the launch, by a cudaFree() that waits for a gate which only a free worker can
  /// open. It makes no CUDA call, which could wait for a cudaFree() while that waits for the kernel.
  template <typename Condition>
  bool wait(bool is_caller, Condition condition) const {
    constexpr unsigned kSpinsBetweenChecks = 16;
    std::optional<Clock::time_point> since;
    std::size_t claimed = 0;
    unsigned spins = 0;
    for (SpinWait spin; !is_stopped(); spin.wait()) {
      if (is_caller && is_late()) {
        break;
      }
      if (condition()) {
        return !is_stopped();  // A worker that gives up ends its turn too.
      }
      if (++spins % kSpinsBetweenChecks == 0) {
        const Clock::time_point now = driver_.now();
        const std::size_t before = std::exchange(claimed, next_slice_.load(std::memory_order_relaxed));
        since = before == claimed ? since.value_or(now) : now;
        if (now - *since > kLongestStall) {
          break;
        }
      }
    }
    stop();
    return false;
  }

  void note_launched() { launched_ = driver_.now(); }
  void stop() const { is_stopped_.store(true, std::memory_order_relaxed); }

 private:
  [[nodiscard]] bool is_stopped() const { return is_stopped_.load(std::memory_order_relaxed); }

  [[nodiscard]] bool is_late() const {
    if (has_started_) {
      return false;
    }
    // The clock is read first, so that a caller which loses its CPU in between does not blame the GPU.
    const bool is_due = driver_.now() - launched_ > kLongestStart;
    has_started_ = stream_.kernel() != PollingStream::Kernel::not_started;
    return is_due && !has_started_;
  }

  void move_slice(std::size_t slice) const {
    const std::size_t offset = slice * job_.slice_bytes;
    const std::size_t position = slice % job_.positions;
    side_.move(offset, std::min<std::size_t>(job_.slice_bytes, job_.bytes - offset),
               slots_[position / job_.positions_in_slot].host +
                   position % job_.positions_in_slot * job_.slice_bytes);
    fence_streaming_stores();
    stream_.note_host_finished(job_, slice);
  }

  Driver& driver_;
  const HostSide& side_;
  const PollingStream& stream_;
  const PollingJob& job_;
  std::span<const Block> slots_;
  std::thread::id caller_ = std::this_thread::get_id();
  mutable std::atomic<bool> is_stopped_{false};

  alignas(kFalseSharingBytes) mutable std::atomic<std::size_t> next_slice_{0};

  // For the caller alone.
  alignas(kFalseSharingBytes) Clock::time_point launched_;
  mutable bool has_started_ = false;
};

/// Returns once the kernel can no longer touch the copy's memory. One that has not started never will.
void await_revoked(Driver& driver, const PollingStream& stream) {
  for (SpinWait spin; stream.kernel() == PollingStream::Kernel::running;) {
    try {
      if (spin.wait()) {
        // After a fault the kernel never leaves, and this throws.
        static_cast<void>(driver.is_idle(stream.handle()));
      }
    } catch (...) {
      drain(driver, stream.handle());
      throw;
    }
  }
}

}  // namespace

PolledOutcome run_polled(Driver& driver, const Stager::ChannelLease& lease, PollingStream& stream,
                         const Plan& plan, const Sides& sides, StageClock* clock) {
  PollingJob job = job_for(driver.capabilities(), plan, sides.host->packed_bytes(plan), lease.slots());
  stream.begin(job);
  PolledCopy copy(driver, *sides.host, stream, job, lease.slots());
  WorkerPool& workers = lease.workers();
  SliceQueue& turns = workers.queue(lease.channel_index());
  const std::size_t count = copy.turns(plan.threads);
  turns.begin({.side = &copy,
               .slots = lease.slots().first(1),
               .bytes = count,
               .chunk_bytes = count,
               .slice_bytes = 1});
  turns.open(0);
  const WorkerPool::ActiveChannel active(workers, lease.channel_index(), plan.threads - 1);
  const auto stop_workers = [&] {
    copy.stop();
    finish_slices(turns, [&] { return turns.is_done(0); });
  };
  workers.wake_for_work();
  try {
    sides.device->queue_polling(job, stream.handle());
  } catch (...) {
    stop_workers();
    throw;
  }
  stream.note_launched();
  copy.note_launched();

  const auto note_stages = [&](bool host_is_busy, bool link_is_busy) {
    if (clock != nullptr) {
      clock->note(host_is_busy, link_is_busy);
    }
  };
  note_stages(true, true);
  while (turns.move_slice()) {
  }
  bool is_done = copy.wait(true, [&] { return turns.is_done(0); });
  note_stages(false, job.up);
  // The kernel has finished a position's earlier slices before its last. A download's were all waited for.
  for (std::size_t slice = job.slices - std::min(job.slices, job.positions);
       job.up && is_done && slice < job.slices; ++slice) {
    is_done = copy.wait(true, [&] { return stream.has_gpu_finished(job, slice); });
  }
  note_stages(false, false);
  if (is_done && !turns.has_failed()) {
    return PolledOutcome::done;
  }
  stream.revoke();
  const bool has_started = stream.kernel() != PollingStream::Kernel::not_started;
  stop_workers();
  await_revoked(driver, stream);
  if (turns.has_failed()) {
    std::rethrow_exception(turns.failure());
  }
  return has_started ? PolledOutcome::stalled : PolledOutcome::gpu_is_full;
}

}  // namespace xferplan::detail
