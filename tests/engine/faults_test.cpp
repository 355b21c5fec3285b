// Whatever fails, a copy ends in the right bytes or in an error.

#include <gtest/gtest.h>

#include "engine/host/cpus.hpp"
#include "engine/staging/worker_pool.hpp"
#include "tests/contract/trial.hpp"
#include "tests/engine/threads.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

ContextOptions small_ring() {
  return {.profile = known_profile(), .limits = {.max_pinned_bytes = 512 * kKiB}};
}

/// A context's first copy, under a failure. False if the copy ended before the failure was due.
bool survives(Mode mode, Direction direction, const Plan& plan, bool created_stream, const Failure& failure) {
  SCOPED_TRACE(testing::Message() << to_string(plan.route) << " " << to_string(direction) << ", call "
                                  << failure.after << (failure.once ? " fails" : " and the rest fail"));
  FakeBackend fake(mode, static_cast<unsigned>(failure.after));
  std::size_t failed_calls = 0;
  {
    const auto stream = created_stream ? fake.create_stream(false) : nullptr;
    Context context(small_ring());
    const Options options{.context = &context, .plan = plan};
    {
      const Trial trial(fake, direction, 4 * plan.chunk_bytes + 1);
      fake->fail(failure);
      try {
        trial.run(options, stream.get());
      } catch (const Error& error) {
        EXPECT_NE(error.cuda_status(), 0) << error.what();
      }
      failed_calls = fake->heal();
      EXPECT_TRUE(FakeDriver::thread_is_restored());
    }
    // The buffers are gone, so any work that still wants them fails the test here.
    fake->streams().synchronize_device(0);
    Trial(fake, direction, 4 * plan.chunk_bytes + 1).run(options, stream.get());
  }
  EXPECT_EQ(fake->memory().pinned_bytes(), 0U);
  EXPECT_EQ(fake->streams().live_streams(), 0U);
  return failed_calls > 0;
}

void fail_each_call_in_turn(Mode mode, bool created_stream) {
  // The count of polls varies, and a slow machine could make it endless.
  constexpr std::size_t kMostCalls = 60;
  for (Plan plan : every_route()) {
    plan.chunk_bytes = 20 * kKiB;
    for (const Direction direction : kUpAndDown) {
      for (const bool once : {true, false}) {
        Failure failure{.once = once};
        while (failure.after < kMostCalls && survives(mode, direction, plan, created_stream, failure)) {
          ++failure.after;
        }
        EXPECT_GE(failure.after, plan.route == Route::staged ? 15U : 3U);
      }
    }
  }
}

TEST(Faults, EachCallFailsInTurnWithDeferredWork) { fail_each_call_in_turn(Mode::deferred, false); }

TEST(Faults, EachCallFailsInTurnWithThreadedWork) { fail_each_call_in_turn(Mode::threaded, true); }

TEST(Faults, AGpuThatCrashesAtAnyPointGivesAnErrorAndNoHang) {
  for (const Mode mode : {Mode::deferred, Mode::threaded}) {
    for (const Direction direction : kUpAndDown) {
      // A copy and a flag for each of the eight chunks.
      for (std::size_t operations = 0; operations < 16; ++operations) {
        FakeBackend fake(mode);
        Context context(small_ring());
        context.prepare();
        fake->streams().synchronize_device(0);
        const Trial trial(fake, direction);
        fake->streams().crash_after(operations);
        EXPECT_TRUE(is_refused(ErrorCode::cuda, "crashed", [&] {
          trial.copy({.context = &context, .plan = staged()});
        })) << operations;
      }
    }
  }
}

TEST(Faults, WithoutPinnedMemoryOrFlagsTheCopyIsCudas) {
  for (const Call call : {Call::pin, Call::queue_flags}) {
    for (const Plan& forced : {staged(), Plan{.route = Route::registered}}) {
      FakeBackend fake;
      Context context(small_ring());
      fake->fail({.call = call});
      context.prepare();
      const Plan plan = Trial(fake, Direction::up, 2 * kMiB).run({.context = &context, .plan = forced});
      const bool spared = forced.route == Route::registered && call != Call::pin;
      EXPECT_EQ(plan.route, spared ? Route::registered : Route::direct);
      const Fallback lack = call == Call::pin ? Fallback::pinned_memory : Fallback::device_memory;
      EXPECT_EQ(plan.fallback, spared ? Fallback::none : lack);
    }
  }
}

TEST(Faults, WithoutPrivateStreamsTheCallersStreamCarriesTheChunks) {
  FakeBackend fake;
  Context context(small_ring());
  fake->fail({.call = Call::create_stream});
  context.prepare();
  const Plan plan = Trial(fake, Direction::down).run({.context = &context, .plan = staged()});
  EXPECT_EQ(plan.route, Route::staged);
  EXPECT_EQ(plan.streams, 1U);
}

TEST(Faults, NoNumberOfFailuresUsesUpTheChannelsOrTheRing) {
  FakeBackend fake;
  Context context(small_ring());
  context.prepare();
  const Options options{.context = &context, .plan = staged(64 * kKiB, 3, 2, 1)};
  const Trial trial(fake, Direction::up);
  fake->fail({.call = Call::queue_copy});
  for (std::size_t copy = 0; copy <= detail::kChannels; ++copy) {
    EXPECT_THROW(trial.copy(options), Error);
  }
  fake->heal();
  const Plan plan = trial.run(options);
  EXPECT_EQ(plan.fallback, Fallback::none);
  EXPECT_EQ(plan.streams, 2U);
}

TEST(Faults, WithPartOfTheRingTheCopyIsStagedInLess) {
  FakeBackend fake;
  Context context({.profile = known_profile()});
  // The flags and one region.
  fake->fail({.call = Call::pin, .after = 2});
  const Plan plan =
      Trial(fake, Direction::down, 9 * kMiB).run({.context = &context, .plan = staged(4 * kMiB)});
  EXPECT_EQ(plan.route, Route::staged);
  EXPECT_EQ(plan.fallback, Fallback::pinned_memory);
  EXPECT_LE(plan.slots * plan.chunk_bytes, 4 * kMiB);
}

TEST(Faults, WithoutThreadsTheCallerStagesAlone) {
  if (detail::usable_cpus().budget < 2) {
    GTEST_SKIP() << "one CPU needs no workers";
  }
  FakeBackend fake;
  Context context(small_ring());
  const Options options{.context = &context, .plan = staged(64 * kKiB, 3, 2, 2)};
  {
    const NoNewThreads none;
    context.prepare();
    const Plan plan = Trial(fake, Direction::up).run(options);
    EXPECT_EQ(plan.route, Route::staged);
    EXPECT_EQ(plan.threads, 1U);
    EXPECT_EQ(plan.fallback, Fallback::threads);
  }
  EXPECT_EQ(Trial(fake, Direction::up).run(options).threads, 2U);
}

TEST(Faults, WithoutADriverOrAGpuOnlyZeroBytesSucceed) {
  for (const ErrorCode code : {ErrorCode::no_driver, ErrorCode::no_device}) {
    FakeBackend fake;
    const Trial trial(fake, {}, {}, 8);
    fake->go_missing(code);
    EXPECT_TRUE(is_refused(code, "missing", [&] { trial.copy({}); }));
    EXPECT_TRUE(is_refused(code, "missing", [] { const Context context; }));
    EXPECT_TRUE(is_refused(code, "missing", [&] { static_cast<void>(pin(trial.src().data(), 8)); }));
    EXPECT_NO_THROW(plan_and_copy(trial.dst().data(), trial.src().data(), 0));
  }
}

}  // namespace
}  // namespace xferplan::test
