#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/clock.hpp"
#include "engine/staging/slice_queue.hpp"

namespace xferplan::detail {

/// The longest that a worker spins with nothing to do: a few times what waking it costs.
inline constexpr std::chrono::microseconds kLongestSpin{500};

/// Staged copies that can run at once. Those in use are bits of one word.
inline constexpr std::size_t kChannels = 32;

/// Work that has no caller to drive it.
class PolledWork : Immovable {
 public:
  virtual ~PolledWork() = default;
  /// Does what can be done without waiting, from any worker at any time. True if that was anything.
  virtual bool poll() noexcept = 0;
};

/// Threads that move slices for every copy in progress, a slice from each in turn.
/// They never call CUDA and never wait for one copy, so no copy can hold up another.
class WorkerPool : Immovable {
 public:
  /// `threads` counts callers too. Workers keep to `cpus`.
  WorkerPool(unsigned threads, std::vector<int> cpus);
  ~WorkerPool() { stop(); }

  /// Ends the workers for good.
  void stop() noexcept;

  /// Starts workers until there are `count`. Returns how many of those exist.
  unsigned start(unsigned count) noexcept;

  [[nodiscard]] const std::vector<int>& cpus() const { return cpus_; }
  [[nodiscard]] SliceQueue& queue(std::size_t channel) { return queues_[channel]; }

  /// While it lives, workers take slices from the channel.
  class ActiveChannel : Immovable {
   public:
    ActiveChannel(WorkerPool& pool, std::size_t channel, unsigned helpers, bool caller_copies = true);
    ~ActiveChannel();

   private:
    WorkerPool& pool_;
    std::size_t channel_;
    unsigned helpers_;
    unsigned callers_;
  };

  /// Has workers call work.poll() until unwatch(), and perhaps a few times after. While the work is idle, one
  /// worker polls now and then and the rest sleep. At least one worker must have been started.
  void watch(std::size_t channel, PolledWork& work);
  void unwatch(std::size_t channel) { watched_channels_ &= ~(1U << channel); }

  /// Makes sure that some wanted worker is awake. That one wakes the rest, which spares the caller's time.
  void wake_for_work();

  /// How long workers spin for another copy once none needs them. Otherwise they soon sleep.
  void set_wait_after_copy(Clock::duration wait) {
    if (wait != wait_after_copy_.load(std::memory_order_relaxed)) {
      wait_after_copy_.store(wait, std::memory_order_relaxed);
    }
  }

  /// Whether enough of the first `count` workers are spinning to wake the rest at no cost to a copy.
  [[nodiscard]] bool are_awake(unsigned count) const;
  /// Starts or wakes the first `count` workers for a copy that is likely to come within `wait`, and keeps
  /// them spinning that long. The caller wakes `at_once` of them, for about 3 us each, and those wake the
  /// rest. It does not wait for them.
  void keep_awake(unsigned count, Clock::duration wait, unsigned at_once = 1);

 private:
  struct Sleeper {
    std::mutex mutex;
    std::condition_variable woken;
  };

  /// The workers that should be moving slices now, as bits.
  [[nodiscard]] std::uint64_t wanted() const;
  void wake_one(std::uint64_t among);
  /// Wakes workers that keep_awake() asked for and nobody has woken yet.
  void wake_requested(unsigned most);
  bool serve();
  /// False if the sleep timed out, and nobody woke the worker.
  bool sleep(unsigned worker, Clock::duration idle);
  [[nodiscard]] Clock::duration longest_spin(unsigned worker) const;
  void run(unsigned worker);

  const unsigned threads_;
  const std::vector<int> cpus_;
  std::array<SliceQueue, kChannels> queues_;
  std::array<Sleeper, kMaxThreads> sleepers_;
  std::array<std::atomic<PolledWork*>, kChannels> polled_{};

  std::mutex starting_;
  std::vector<std::thread> workers_;

  alignas(kFalseSharingBytes) std::atomic<std::uint32_t> open_channels_{0};
  std::atomic<std::uint32_t> watched_channels_{0};
  std::atomic<unsigned> helpers_asked_{0};
  std::atomic<unsigned> callers_{0};
  std::atomic<unsigned> started_{0};
  std::atomic<std::uint64_t> asleep_{0};
  std::atomic<std::uint64_t> to_wake_{0};
  std::atomic<Clock::time_point> awake_until_{};
  std::atomic<Clock::duration> wait_after_copy_{kLongestSpin};
  std::atomic<bool> stopping_{false};
};

}  // namespace xferplan::detail
