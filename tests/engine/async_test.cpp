// Asynchronous copies in many streams and threads, and what they cost while they wait.

#include <gtest/gtest.h>

#include <random>

#include "engine/staging/worker_pool.hpp"
#include "tests/contract/relay.hpp"
#include "tests/contract/watchdog.hpp"
#include "tests/engine/threads.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

class AsyncEngine : public testing::Test {
  Watchdog watchdog_{std::chrono::seconds(200)};
};

/// Sends a relay through the stream, each leg by a call, a route and settings of its own.
void relay_at_random(Backend& backend, Context& context, Stream stream, std::minstd_rand& random) {
  const auto below = [&](std::size_t end) { return static_cast<unsigned>(random() % end); };
  const std::array kinds{Kind::pageable, Kind::untouched, Kind::pinned};
  const Relay relay(backend, 1 + below(300 * kKiB), Relay::through(kinds.at(below(kinds.size()))));
  Transfer last;
  relay.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
    Options options{.context = &context, .timed = below(8) == 0};
    if (below(4) != 0 && !backend.is_pinned(dst) && !backend.is_pinned(src)) {
      options.plan =
          staged((8 + below(130)) * kKiB, 1 + below(6), 1 + below(2), 1 + below(4), kStores.at(below(3)));
    }
    last = {};
    if (below(4) == 0) {
      plan_and_copy(dst, src, bytes, stream, options);
    } else {
      last = plan_and_copy_async(dst, src, bytes, stream, options);
      static_cast<void>(below(3) == 0 && last.done());
    }
  });
  if (last.plan().bytes > 0 && below(2) == 0) {
    last.wait();
  } else {
    backend.synchronize(stream);
  }
  EXPECT_TRUE(relay.has_arrived());
}

TEST_F(AsyncEngine, APlanThatGotFewerSlotsHasItsOwnPrediction) {
  FakeBackend fake;
  Context context({.profile = known_profile(), .limits = {.max_threads = 1, .max_pinned_bytes = kMiB}});
  const Trial trial(fake, Direction::up, 4 * kMiB);
  const Plan ran = queue(trial, {.context = &context, .plan = staged(kMiB, 4, 1, 1)}).wait();
  ASSERT_EQ(ran.fallback, Fallback::pinned_memory);
  ASSERT_LT(ran.chunk_bytes, kMiB);
  const Plan given_as_it_ran = queue(trial, {.context = &context, .plan = ran}).wait();
  EXPECT_EQ(given_as_it_ran.fallback, Fallback::none);
  EXPECT_EQ(ran.predicted_seconds, given_as_it_ran.predicted_seconds);
}

TEST_F(AsyncEngine, RandomInterleavingsMoveTheRightBytes) {
  // With --gtest_shuffle, each run gets other seeds.
  const auto first =
      static_cast<unsigned>(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 1);
  for (unsigned seed = first; seed < first + 12; ++seed) {
    FakeBackend fake(seed % 2 == 0 ? Mode::threaded : Mode::deferred, seed);
    const std::size_t limit = std::array{320 * kKiB, kMiB, 4 * kMiB}.at(seed % 3);
    const std::array created{fake.create_stream(false), fake.create_stream(false), fake.create_stream(true)};
    const std::array streams{Stream(), Stream(nullptr, detail::DefaultStream::per_thread),
                             Stream(created[0].get()), Stream(created[1].get()), Stream(created[2].get())};
    Context context(
        {.profile = known_profile(), .limits = {.max_threads = 1 + seed % 4, .max_pinned_bytes = limit}});
    on_threads(4, [&](unsigned thread) {
      SCOPED_TRACE(testing::Message() << "seed " << seed);
      std::seed_seq seeds{seed, thread};
      std::minstd_rand random(seeds);
      for (int round = 0; round < 8; ++round) {
        relay_at_random(fake, context, streams.at(random() % streams.size()), random);
      }
    });
    EXPECT_LE(fake->memory().pinned_bytes(), limit);
  }
}

TEST_F(AsyncEngine, MoreStreamsThanChannelsAllArriveAndGiveEverythingBack) {
  FakeBackend fake;
  Context context({.profile = known_profile(), .limits = {.max_pinned_bytes = 8 * kMiB}});
  const Options options{.context = &context, .plan = staged(64 * kKiB, 2)};
  std::vector<std::pair<Trial, std::shared_ptr<CUstream_st>>> copies;
  std::size_t blocked = 0;
  while (copies.size() < detail::kChannels + 8) {
    const auto& [trial, stream] = copies.emplace_back(
        Trial(fake, kUpAndDown.at(copies.size() % 2), 130 * kKiB), fake.create_stream(false));
    blocked += queue(trial, options, stream.get()).plan().may_block ? 1 : 0;
  }
  EXPECT_GT(blocked, 0U);
  EXPECT_LT(blocked, 16U);
  fake->streams().synchronize_device(0);
  for (const auto& [trial, stream] : copies) {
    EXPECT_TRUE(has_arrived(trial));
  }
  const Trial large(fake, Direction::up, 4 * kMiB);
  EXPECT_TRUE(eventually(
      [&] { return large.run({.context = &context, .plan = staged(kMiB, 4)}).fallback == Fallback::none; }));
}

TEST_F(AsyncEngine, PastTheStreamsQueueThePlanSaysSoUntilItHasDrained) {
  FakeBackend fake;
  Context context({.profile = known_profile(), .limits = {.max_pinned_bytes = kMiB}});
  const Trial trial(fake, Direction::up, 200 * kKiB);
  const auto may_block = [&] {
    return queue(trial, {.context = &context, .plan = staged(kKiB, 4)}).plan().may_block;
  };
  EXPECT_FALSE(may_block());
  static_cast<void>(may_block());
  EXPECT_TRUE(may_block());
  EXPECT_TRUE(eventually([&] {
    fake.synchronize({});
    return !may_block();
  }));
  fake.synchronize({});
  EXPECT_TRUE(has_arrived(trial));
}

TEST_F(AsyncEngine, ThreadsThatShareAStreamShareItsBudget) {
  FakeBackend fake;
  Context context({.profile = known_profile(), .limits = {.max_pinned_bytes = 4 * kMiB}});
  context.prepare();
  const Trial trial(fake, Direction::up, 150 * kKiB);
  std::atomic<unsigned> warned{0};
  on_threads(4, [&](unsigned) {
    warned += queue(trial, {.context = &context, .plan = staged(kKiB, 4)}).plan().may_block ? 1 : 0;
  });
  EXPECT_GT(warned, 0U);
  fake.synchronize({});
  EXPECT_TRUE(has_arrived(trial));
}

TEST_F(AsyncEngine, AWaitingCopyKeepsNoWorkerRunningAndCallsNoDriver) {
  FakeBackend fake;
  Context context({.profile = known_profile(), .limits = {.max_pinned_bytes = kMiB}});
  context.prepare();
  const Relay relay(fake);
  const auto release = fake.hold({});
  const Transfer transfer = relay.queue({.context = &context, .plan = staged()}, {});
  const std::size_t calls = fake->calls();
  // A worker that spins or yields is never seen asleep.
  for (int look = 0; look < 20; ++look) {
    ASSERT_TRUE(eventually([] { return workers_in("S") > 0 && workers_in("R") == 0; }));
  }
  EXPECT_EQ(fake->calls(), calls);
  EXPECT_TRUE(release());
  transfer.wait();
  EXPECT_TRUE(relay.has_arrived());
}

}  // namespace
}  // namespace xferplan::test
