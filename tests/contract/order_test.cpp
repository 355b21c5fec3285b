// A copy follows its stream's earlier work, and under capture it is recorded instead.

#include <cstring>

#include "tests/contract/contract.hpp"

namespace xferplan::test {
namespace {

constexpr std::byte kFill{0x5A};

Stream per_thread_stream() { return {nullptr, detail::DefaultStream::per_thread}; }

/// Fills the source behind slow work in one stream, and copies it in another, or the same.
void expect_copy_follows(Backend& backend, const Options& options, Stream earlier, Stream stream,
                         std::size_t bytes = kSomeBytes) {
  for (const Direction direction : kUpAndDown) {
    const Trial trial(backend, direction, bytes);
    backend.queue_slow_fill(trial.src().data(), kFill, bytes, earlier);
    const Plan plan = trial.copy(options, stream);
    EXPECT_TRUE(trial.dst().holds(Bytes(bytes, kFill))) << to_string(plan);
    backend.synchronize(earlier);
  }
}

TEST_P(Contract, ReadsTheSourceAfterEarlierWorkInADefaultStream) {
  for (const Plan& plan : every_route()) {
    expect_copy_follows(backend(), forcing(plan), {}, {});
    expect_copy_follows(backend(), forcing(plan), per_thread_stream(), per_thread_stream());
  }
}

TEST_P(Contract, ReadsTheSourceAfterEarlierWorkInACreatedStream) {
  for (const bool blocking : {true, false}) {
    const auto stream = backend().create_stream(blocking);
    for (const Plan& plan : every_route()) {
      // CUDA reads a small pageable source at the time of the call.
      for (const std::size_t bytes : {std::size_t{256}, kSomeBytes}) {
        expect_copy_follows(backend(), forcing(plan), stream.get(), stream.get(), bytes);
      }
    }
  }
}

TEST_P(Contract, TheLegacyStreamFollowsBlockingStreams) {
  const auto blocking = backend().create_stream(true);
  expect_copy_follows(backend(), forcing(staged()), blocking.get(), {});
  expect_copy_follows(backend(), forcing(staged()), per_thread_stream(), {});
}

TEST_P(Contract, BlockingStreamsFollowTheLegacyStream) {
  const auto blocking = backend().create_stream(true);
  expect_copy_follows(backend(), forcing(staged()), {}, blocking.get());
  expect_copy_follows(backend(), forcing(staged()), {}, per_thread_stream());
}

TEST_P(Contract, WritesTheDestinationAfterEarlierWork) {
  const auto created = backend().create_stream(false);
  for (const Stream stream : {Stream(), Stream(created.get())}) {
    for (const Plan& plan : every_route()) {
      for (const Direction direction : kUpAndDown) {
        const Trial trial(backend(), direction);
        backend().queue_slow_fill(trial.dst().data(), kFill, kSomeBytes, stream);
        trial.copy(forcing(plan), stream);
        backend().synchronize(stream);
        EXPECT_TRUE(trial.dst().holds(trial.src().initial())) << to_string(plan.route);
      }
    }
  }
}

TEST_P(Contract, AStagedDownloadSeesADirectUploadThatIsStillInFlight) {
  const Trial up(backend(), Direction::up);
  const Buffer back(backend(), Kind::pageable, kSomeBytes);
  plan_and_copy(up.dst().data(), up.src().data(), kSomeBytes, {}, forcing(Plan{}));
  plan_and_copy(back.data(), up.dst().data(), kSomeBytes, {}, forcing(staged()));
  EXPECT_TRUE(back.holds(up.src().initial()));
}

TEST_P(Contract, TheSourceMayBeOverwrittenOnReturn) {
  for (const Plan& plan : every_route()) {
    const Trial trial(backend(), Direction::up);
    plan_and_copy(trial.dst().data(), trial.src().data(), kSomeBytes, {}, forcing(plan));
    std::memset(trial.src().data(), 0, kSomeBytes);
    backend().synchronize({});
    EXPECT_TRUE(trial.dst().holds(trial.src().initial())) << to_string(plan.route);
  }
}

TEST_P(Contract, EachReplayOfACapturedCopyMovesTheCurrentBytes) {
  const auto stream = backend().create_stream(false);
  Context fresh(limited_to({}));
  for (const Kind kind : {Kind::pinned, Kind::pageable}) {
    for (const Plan& forced : {Plan{}, staged()}) {
      const Trial trial(backend(), Direction::up, kSomeBytes, {kind});
      Plan plan;
      const auto replay = backend().capture(
          stream.get(), [&] { plan = trial.copy({.context = &fresh, .plan = forced}, stream.get()); });
      EXPECT_EQ(plan.route, Route::direct);
      EXPECT_EQ(plan.fallback, forced.route == Route::direct ? Fallback::none : Fallback::capture);
      EXPECT_TRUE(trial.dst().holds(trial.dst().initial())) << "the copy ran during the capture";
      for (int round = 0; round < 2; ++round) {
        const Bytes current = fresh_bytes(kSomeBytes);
        std::memcpy(trial.src().data(), current.data(), kSomeBytes);
        replay();
        EXPECT_TRUE(trial.dst().holds(current)) << kind;
      }
    }
  }
  EXPECT_EQ(fresh.pinned_bytes(), 0U);
}

}  // namespace
}  // namespace xferplan::test
