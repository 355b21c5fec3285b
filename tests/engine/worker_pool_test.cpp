#include "engine/staging/worker_pool.hpp"

#include <gtest/gtest.h>

#include <csignal>
#include <set>

#include "engine/host/cpus.hpp"
#include "tests/engine/probe_side.hpp"
#include "tests/engine/threads.hpp"

namespace xferplan::test {
namespace {

using detail::WorkerPool;

WorkerPool pool_of(unsigned threads) { return {threads, detail::usable_cpus().allowed}; }

/// Has the workers alone run `slice` so many times.
void give(WorkerPool& pool, std::size_t channel, unsigned helpers, std::size_t slices,
          const std::function<void()>& slice) {
  const ProbeSide side([&](auto...) { slice(); });
  std::vector<std::byte> memory(slices);
  const detail::Block slot{memory.data()};
  detail::SliceQueue& queue = pool.queue(channel);
  queue.begin({.side = &side, .slots = {&slot, 1}, .bytes = slices, .chunk_bytes = slices, .slice_bytes = 1});
  const WorkerPool::ActiveChannel active(pool, channel, helpers);
  queue.open(0);
  ASSERT_TRUE(eventually([&] {
    pool.wake_for_work();
    return queue.is_done(0);
  }));
}

/// How many different threads run the slices, which take a while until `enough` threads have run one.
std::size_t threads_used(WorkerPool& pool, unsigned helpers, std::size_t slices = 40,
                         std::size_t enough = SIZE_MAX) {
  std::mutex mutex;
  std::set<std::thread::id> seen;
  give(pool, 0, helpers, slices, [&] {
    std::unique_lock lock(mutex);
    seen.insert(std::this_thread::get_id());
    if (seen.size() < enough) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(300));
    }
  });
  return seen.size();
}

TEST(WorkerPool, WorkersSleepAfterACopyAndAllWakeForTheNext) {
  WorkerPool pool = pool_of(8);
  ASSERT_EQ(pool.start(7), 7U);
  for (int round = 0; round < 3; ++round) {
    // Many slices, since a worker that was just falling asleep is woken by another's next slice.
    EXPECT_EQ(threads_used(pool, 7, 60'000, 7), 7U);
    EXPECT_TRUE(eventually([] { return workers_in("S") >= 7 && workers_in("R") == 0; }));
  }
}

TEST(WorkerPool, WorkersWokenAheadStayAwakeUntilTheirCopyIsDue) {
  WorkerPool pool = pool_of(2);
  pool.keep_awake(1, std::chrono::hours(1));
  std::this_thread::sleep_for(50 * detail::kLongestSpin);
  EXPECT_TRUE(pool.are_awake(1));
  pool.keep_awake(1, detail::kLongestSpin);
  EXPECT_TRUE(eventually([&] { return !pool.are_awake(1); }));
}

TEST(WorkerPool, WorkersWaitForTheNextCopyOnlyForAsLongAsTheyAreTold) {
  if (detail::usable_cpus().allowed.size() < 2) {
    GTEST_SKIP() << "on one CPU, workers never wait";
  }
  WorkerPool pool = pool_of(2);
  pool.set_wait_after_copy(std::chrono::hours(1));
  // Otherwise the worker would sleep during the copy, if this thread were slow to end it.
  pool.keep_awake(1, std::chrono::hours(1));
  give(pool, 0, 1, 1, [] {});
  pool.keep_awake(1, {});
  std::this_thread::sleep_for(50 * detail::kLongestSpin);
  EXPECT_TRUE(pool.are_awake(1));
  pool.set_wait_after_copy({});
  EXPECT_TRUE(eventually([&] { return !pool.are_awake(1); }));
}

TEST(WorkerPool, ACopyGetsNoMoreHelpersThanItAskedFor) {
  WorkerPool pool = pool_of(8);
  pool.start(7);
  EXPECT_EQ(threads_used(pool, 1), 1U);
  EXPECT_LE(threads_used(pool, 3), 3U);
}

TEST(WorkerPool, CallersCountAgainstTheThreads) {
  WorkerPool pool = pool_of(4);
  pool.start(3);
  const WorkerPool::ActiveChannel second(pool, 1, 3);
  const WorkerPool::ActiveChannel third(pool, 2, 3);
  EXPECT_EQ(threads_used(pool, 3), 1U);
}

TEST(WorkerPool, TheLargestPoolServesTheLastChannel) {
  WorkerPool pool = pool_of(detail::kMaxThreads);
  EXPECT_EQ(pool.start(detail::kMaxThreads - 1), detail::kMaxThreads - 1);
  std::atomic<unsigned> moved = 0;
  give(pool, detail::kChannels - 1, detail::kMaxThreads - 1, 100, [&] { ++moved; });
  EXPECT_EQ(moved, 100U);
}

TEST(WorkerPool, WorkersKeepToTheirCpusAndLeaveSignalsToTheApplication) {
  const auto is_blocked = [](int signal) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    return sigismember(&blocked, signal) == 1;
  };
  const int cpu = detail::usable_cpus().allowed.back();
  const bool blocked_before = is_blocked(SIGINT);
  WorkerPool pool(2, {cpu});
  pool.start(1);
  EXPECT_EQ(is_blocked(SIGINT), blocked_before);
  give(pool, 0, 1, 1, [&] {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    EXPECT_TRUE(CPU_COUNT(&allowed) == 1 && CPU_ISSET(cpu, &allowed));
    EXPECT_TRUE(is_blocked(SIGINT));
    EXPECT_FALSE(is_blocked(SIGSEGV));
  });
}

TEST(WorkerPool, SaysHowManyWorkersCouldBeStarted) {
  WorkerPool pool = pool_of(8);
  EXPECT_EQ(pool.start(2), 2U);
  {
    const NoNewThreads none;
    EXPECT_EQ(pool.start(5), 2U);
    EXPECT_EQ(pool.start(1), 1U);
  }
  EXPECT_EQ(pool.start(5), 5U);
}

TEST(WorkerPool, StopsWhetherItsWorkersAreStartingSpinningOrFallingAsleep) {
  for (int tenths = 0; tenths < 30; ++tenths) {
    WorkerPool pool = pool_of(4);
    EXPECT_EQ(pool.start(3), 3U);
    std::this_thread::sleep_for(detail::kLongestSpin * tenths / 10);
  }
}

}  // namespace
}  // namespace xferplan::test
