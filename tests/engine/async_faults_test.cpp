// Whatever fails, an asynchronous copy ends in the right bytes or in an error, and then leaves memory alone.

#include <gtest/gtest.h>

#include "tests/contract/relay.hpp"
#include "tests/contract/watchdog.hpp"
#include "tests/engine/threads.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

class AsyncFaults : public testing::Test {
  Watchdog watchdog_{std::chrono::seconds(200)};
};

ContextOptions small_ring() { return {.profile = known_profile(), .limits = {.max_pinned_bytes = kMiB}}; }

/// A context's first copies, under a failure. False if they ended before the failure was due.
bool survives(Mode mode, const Failure& failure) {
  SCOPED_TRACE(testing::Message() << "call " << failure.after
                                  << (failure.once ? " fails" : " and the rest fail"));
  constexpr std::size_t kChunkBytes = 20 * kKiB;
  FakeBackend fake(mode, static_cast<unsigned>(failure.after));
  std::size_t failed_calls = 0;
  {
    const auto stream = fake.create_stream(false);
    Context context(small_ring());
    const Options options{
        .context = &context, .plan = staged(kChunkBytes, 2), .timed = mode == Mode::threaded};
    const auto relay_once = [&](const Relay& relay) {
      relay.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
        plan_and_copy_async(dst, src, bytes, stream.get(), options).wait();
      });
      EXPECT_TRUE(relay.has_arrived());
    };
    {
      const Relay relay(fake, 2 * kChunkBytes + 1, {Kind::pageable, Kind::device, Kind::pageable});
      fake->fail(failure);
      try {
        relay_once(relay);
      } catch (const Error& error) {
        EXPECT_NE(error.cuda_status(), 0) << error.what();
      }
      failed_calls = fake->heal();
      EXPECT_TRUE(FakeDriver::thread_is_restored());
    }
    // The buffers are gone, so any work that still wants them fails the test here.
    fake->streams().synchronize_device(0);
    relay_once(Relay(fake, 4 * kChunkBytes));
  }
  EXPECT_EQ(fake->memory().pinned_bytes(), 0U);
  EXPECT_EQ(fake->streams().live_streams(), 0U);
  return failed_calls > 0;
}

TEST_F(AsyncFaults, EachCallFailsInTurn) {
  for (const Mode mode : {Mode::deferred, Mode::threaded}) {
    for (const bool once : {true, false}) {
      Failure failure{.once = once};
      while (survives(mode, failure)) {
        ++failure.after;
      }
      EXPECT_GE(failure.after, 30U);
    }
  }
}

TEST_F(AsyncFaults, ACallThatFailsHalfWayHasFinishedWithItsMemoryAndSparesOtherStreams) {
  for (const Direction direction : kUpAndDown) {
    FakeBackend fake(Mode::threaded);
    const auto held = fake.create_stream(false);
    Context context(small_ring());
    const Options options{.context = &context, .plan = staged()};
    const Relay bystander(fake);
    const auto release = fake.hold(held.get());
    const Transfer transfer = bystander.queue(options, held.get());
    {
      const Trial trial(fake, direction);
      fake->fail({.call = Call::queue_copy, .after = 5, .once = true});
      EXPECT_THROW(queue(trial, options), Error);
    }
    EXPECT_TRUE(release());
    transfer.wait();
    EXPECT_TRUE(bystander.has_arrived());
    fake->streams().synchronize_device(0);
  }
}

// A worker that touched a buffer after wait() would find it unmapped.
TEST_F(AsyncFaults, ACrashAtAnyPointReachesWaitWhichLeavesTheMemoryAlone) {
  for (const Mode mode : {Mode::deferred, Mode::threaded}) {
    for (const Direction direction : kUpAndDown) {
      // A signal, a gate and a copy for most of the eight chunks.
      for (std::size_t operations = 1; operations < 24; ++operations) {
        FakeBackend fake(mode);
        Context context(small_ring());
        context.prepare();
        fake->streams().synchronize_device(0);
        std::optional<Trial> trial(std::in_place, fake, direction, kSomeBytes, End{Kind::untouched});
        const auto release = fake.hold({});
        const Options options{.context = &context, .plan = staged()};
        const std::array transfers{queue(*trial, options), queue(*trial, options)};
        fake->streams().crash_after(operations);
        release();
        for (const Transfer& transfer : transfers) {
          if (operations % 2 == 0) {
            EXPECT_TRUE(eventually([&] { return transfer.done(); }));
          }
          EXPECT_TRUE(is_refused(ErrorCode::cuda, "crashed", [&] { transfer.wait(); })) << operations;
        }
        trial.reset();
      }
    }
  }
}

TEST_F(AsyncFaults, AContextEndsAfterACrashThatNobodyWaitedFor) {
  FakeBackend fake;
  const Relay relay(fake);
  Context context(small_ring());
  relay.queue({.context = &context, .plan = staged()}, {});
  fake->streams().crash_after(7);
}

TEST_F(AsyncFaults, AResetReachesWaitAndTheContextGoesOn) {
  for (const bool wait_first : {true, false}) {
    FakeBackend fake;
    Context context(small_ring());
    const Options options{.context = &context, .plan = staged()};
    const Buffer host(fake, Kind::pageable, kSomeBytes);
    const Transfer lost = plan_and_copy_async(fake->allocate_in(detail::Space::device, kSomeBytes),
                                              host.data(), kSomeBytes, {}, options);
    fake->reset_device(0);
    const auto expect_lost = [&] {
      EXPECT_TRUE(lost.done());
      EXPECT_TRUE(is_refused(ErrorCode::cuda, "reset", [&] { lost.wait(); }));
    };
    if (wait_first) {
      expect_lost();
    }
    const Relay relay(fake);
    EXPECT_EQ(relay.queue(options, {}).wait().route, Route::staged);
    EXPECT_TRUE(relay.has_arrived());
    expect_lost();
  }
}

TEST_F(AsyncFaults, AnErrorOfAWaitAloneEndsNoCopy) {
  FakeBackend fake;
  const std::array streams{fake.create_stream(false), fake.create_stream(false)};
  Context context(small_ring());
  const Options options{.context = &context, .plan = staged()};
  const std::array relays{Relay(fake), Relay(fake)};
  const std::array releases{fake.hold(streams[0].get()), fake.hold(streams[1].get())};
  const Transfer asked = relays[0].queue(options, streams[0].get());
  const Transfer bystander = relays[1].queue(options, streams[1].get());

  fake->fail({.call = Call::query_event});
  EXPECT_FALSE(asked.done());
  releases[0]();
  EXPECT_THROW(asked.wait(), Error);
  EXPECT_TRUE(relays[0].has_arrived());
  fake->heal();

  releases[1]();
  bystander.wait();
  EXPECT_TRUE(relays[1].has_arrived());
  EXPECT_EQ(Relay(fake).queue(options, streams[0].get()).wait().route, Route::staged);
}

TEST_F(AsyncFaults, WithoutFlagsTheCopyBlocks) {
  FakeBackend fake;
  Context context(small_ring());
  const Trial trial(fake, Direction::down);
  fake->fail({.call = Call::queue_flags});
  EXPECT_EQ(queue(trial, {.context = &context, .plan = staged()}).wait().fallback, Fallback::device_memory);
  EXPECT_TRUE(has_arrived(trial));
}

TEST_F(AsyncFaults, WithoutThreadsTheCopyBlocks) {
  FakeBackend fake;
  Context context(small_ring());
  const Trial trial(fake, Direction::down);
  const NoNewThreads none;
  const Plan plan = queue(trial, {.context = &context, .plan = staged()}).plan();
  EXPECT_TRUE(plan.may_block);
  EXPECT_EQ(plan.fallback, Fallback::threads);
  EXPECT_TRUE(has_arrived(trial));
}

}  // namespace
}  // namespace xferplan::test
