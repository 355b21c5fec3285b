// Asynchronous copies in which no worker copies: a small upload into an idle stream, and pinned memory.

#include <thread>

#include "tests/contract/async_contract.hpp"

namespace xferplan::test {
namespace {

TEST_P(Async, ASmallUploadIntoAnIdleStreamIsStagedByItsCall) {
  Context fresh(limited_to({}));
  for (const Stream stream : {Stream(), new_stream()}) {
    const Trial trial(backend(), Direction::up, 4 * kKiB);
    backend().synchronize({});
    const Plan plan = queue(trial, {.context = &fresh}, stream).wait();
    EXPECT_EQ(plan.route, Route::direct);
    EXPECT_FALSE(plan.may_block);
    EXPECT_TRUE(has_arrived(trial));
  }
  EXPECT_EQ(fresh.pinned_bytes(), 0U);
}

TEST_P(Async, ASmallUploadWaitsForWorkInEveryStreamThatItsOwnFollows) {
  const Stream created = new_stream(true);
  for (const auto& [earlier, own] : {std::pair{created, created}, {created, Stream()}, {Stream(), created}}) {
    const Buffer first(backend(), Kind::device, 4 * kKiB);
    const Buffer host(backend(), Kind::pageable, first.size());
    const Buffer last(backend(), Kind::device, first.size());
    const Options options{.context = &context()};
    const auto release = backend().hold(earlier);
    const Transfer down = plan_and_copy_async(host.data(), first.data(), first.size(), earlier, options);
    const Transfer up = plan_and_copy_async(last.data(), host.data(), first.size(), own, options);
    EXPECT_TRUE(release()) << kBlocked;
    EXPECT_EQ(up.wait().route, Route::staged);
    EXPECT_TRUE(last.holds(first.initial()));
  }
}

TEST_P(Async, ALongPinnedCopyIsCutSoThatOtherStreamsGetTheirTurn) {
  for (const Direction direction : kUpAndDown) {
    const Trial trial(backend(), direction, 40 * kMiB + 5, {Kind::pinned, 3});
    const Stream stream = new_stream();
    const Options options{.context = &context()};
    const auto release = backend().hold(stream);
    const Transfer transfer = queue(trial, options, stream);
    EXPECT_TRUE(release()) << kBlocked;
    const Plan plan = transfer.wait();
    EXPECT_EQ(plan.route, Route::direct);
    EXPECT_EQ(plan.chunk_bytes, 16 * kMiB);
    EXPECT_TRUE(has_arrived(trial));

    Context frugal(limited_to({.max_pinned_bytes = 0}));
    EXPECT_EQ(queue(trial, {.context = &frugal}, stream).wait().chunk_bytes, trial.src().size());
  }
}

TEST_P(Async, AContextWaitsForTheChunksOfAPinnedCopy) {
  const Trial trial(backend(), Direction::up, 33 * kMiB, {Kind::pinned});
  const Buffer other(backend(), Kind::device, 64);
  const Stream stream = new_stream();
  std::jthread waiting;
  {
    Context brief(limited_to({}));
    backend().queue_slow_fill(other.data(), std::byte{1}, other.size(), stream);
    EXPECT_LT(queue(trial, {.context = &brief}, stream).plan().chunk_bytes, 33 * kMiB);
    waiting = std::jthread([&] { backend().synchronize(stream); });
  }
  waiting.join();
  EXPECT_TRUE(has_arrived(trial));
}

}  // namespace
}  // namespace xferplan::test
