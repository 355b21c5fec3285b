// A timed copy tells its own time from that of the stream's earlier work.

#include <gmock/gmock.h>

#include <thread>

#include "tests/contract/async_contract.hpp"
#include "tests/planner/scratch.hpp"

namespace xferplan::test {
namespace {

using Clock = std::chrono::steady_clock;
using testing::HasSubstr;

constexpr std::chrono::milliseconds kHeld{20};

/// Runs `copy` in a stream that is held for `held`, and checks that the parts fit in the time that it took.
Timing time_behind_a_hold(Backend& backend, Stream stream, std::chrono::milliseconds held,
                          const std::function<Plan()>& copy) {
  const auto release = backend.hold(stream);
  const Clock::time_point start = Clock::now();
  const std::jthread releaser([&] {
    std::this_thread::sleep_for(held);
    release();
  });
  const Plan plan = copy();
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  const Timing timing = plan.timing.value_or(Timing{});
  // The GPU has a clock of its own.
  constexpr double kSlack = 1e-3;
  EXPECT_GT(timing.copy_seconds, 0) << to_string(plan);
  EXPECT_LE(timing.waiting_seconds + timing.copy_seconds, seconds + kSlack) << to_string(plan);
  EXPECT_LE(timing.copy_seconds, seconds - std::chrono::duration<double>(held).count() + kSlack)
      << "the wait counted as copying: " << to_string(plan);
  EXPECT_LE(std::max(timing.host_seconds, timing.link_seconds), seconds) << to_string(plan);
  return timing;
}

TEST_P(Async, TimingKeepsTheWaitApartFromTheCopy) {
  const Stream stream = new_stream();
  for (const bool queued : {false, true}) {
    for (const Kind kind : {Kind::pageable, Kind::pinned}) {
      for (const Direction direction : kUpAndDown) {
        SCOPED_TRACE(testing::Message() << kind << " " << to_string(direction) << (queued ? ", queued" : ""));
        Options options = forcing(kind == Kind::pinned ? Plan{} : staged());
        options.timed = true;
        const Trial trial(backend(), direction, kSomeBytes, {kind});
        const Timing timing = time_behind_a_hold(backend(), stream, kHeld, [&] {
          return queued ? queue(trial, options, stream).wait() : trial.copy(options, stream);
        });
        EXPECT_TRUE(has_arrived(trial));
        EXPECT_GT(timing.waiting_seconds, 0);
        EXPECT_GT(timing.link_seconds, 0);
        EXPECT_EQ(timing.host_seconds > 0, kind == Kind::pageable);
      }
    }
  }
}

TEST_P(Async, TimingComesOnlyOnRequestAndOnlyFromWait) {
  const Trial trial(backend(), Direction::down, 64);
  EXPECT_FALSE(trial.copy(planned()).timing);
  EXPECT_FALSE(queue(trial, planned()).wait().timing);
  const Options timed{.context = &context(), .timed = true};
  EXPECT_TRUE(trial.copy(timed).timing);
  const Transfer transfer = queue(trial, timed);
  const Timing first = transfer.wait().timing.value_or(Timing{});
  EXPECT_GT(first.copy_seconds, 0);
  EXPECT_EQ(transfer.wait().timing.value_or(Timing{}).copy_seconds, first.copy_seconds);
  EXPECT_FALSE(transfer.plan().timing);
}

TEST_P(Async, TheLogSaysWhenWaitingDominates) {
  const ScopedVariable log("XFERPLAN_LOG", "1");
  Context logging(limited_to({.max_pinned_bytes = kMiB}));
  logging.prepare();
  const Options options{.context = &logging};
  const Stream stream = new_stream();
  const Trial trial(backend(), Direction::down, 4 * kKiB);
  for (const bool queued : {false, true}) {
    std::string printed;
    Timing timing;
    // On a busy machine the copy itself may be slow.
    for (auto held = kHeld; timing.waiting_seconds <= timing.copy_seconds && held < 50 * kHeld; held *= 2) {
      testing::internal::CaptureStderr();
      timing = time_behind_a_hold(backend(), stream, held, [&] {
        return queued ? queue(trial, options, stream).wait() : trial.copy(options, stream);
      });
      printed = testing::internal::GetCapturedStderr();
    }
    EXPECT_THAT(printed, HasSubstr("after waiting"));
    EXPECT_THAT(printed, HasSubstr("of the time went to the stream's earlier work, not to this copy"));
  }
}

}  // namespace
}  // namespace xferplan::test
