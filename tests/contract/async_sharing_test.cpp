// Asynchronous copies share a context, and their handles may be used or dropped freely.

#include <thread>

#include "tests/contract/async_contract.hpp"

namespace xferplan::test {
namespace {

TEST_P(Async, NothingToCopyIsDoneAndBadInputThrowsAtOnce) {
  const Trial trial(backend(), Direction::up);
  for (const Transfer& nothing : {Transfer(), plan_and_copy_async(nullptr, nullptr, 0)}) {
    EXPECT_TRUE(nothing.done());
    EXPECT_EQ(nothing.wait().bytes, 0U);
  }
  const Options options = forcing({});
  const auto release = backend().hold({});
  EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "null",
                         [&] { plan_and_copy_async(trial.dst().data(), nullptr, 1, {}, options); }));
  EXPECT_TRUE(is_refused(ErrorCode::out_of_range, "allocation ends", [&] {
    plan_and_copy_async(trial.dst().data(), trial.src().data(), 64 * kMiB, {}, options);
  }));
  EXPECT_TRUE(release()) << kBlocked;
  backend().synchronize({});
}

TEST_P(Async, ManyThreadsWaitForOneTransferAndTwice) {
  const Options options = forcing(staged());
  for (const Stream stream : every_stream()) {
    const Relay relay(backend());
    const auto release = backend().hold(stream);
    const Transfer transfer = relay.queue(options, stream);
    on_threads(2, [&](unsigned) { EXPECT_FALSE(transfer.done()); });
    on_threads(5, [&](unsigned thread) {
      if (thread == 0) {
        EXPECT_TRUE(release()) << kBlocked;
      }
      while (thread == 1 && !transfer.done()) {
        std::this_thread::yield();
      }
      EXPECT_EQ(transfer.wait().bytes, kSomeBytes);
      EXPECT_TRUE(relay.has_arrived());
      EXPECT_TRUE(transfer.done());
      EXPECT_EQ(transfer.wait().route, Route::staged);
    });
  }
}

TEST_P(Async, AHandleOutlivesItsContextAndItsStream) {
  const Relay relay(backend());
  Transfer transfer;
  {
    Context brief(limited_to({.max_pinned_bytes = kMiB}));
    const auto stream = backend().create_stream(false);
    backend().queue_slow_fill(relay.last().data(), {}, kSomeBytes, stream.get());
    transfer = relay.queue({.context = &brief, .plan = staged(), .timed = true}, stream.get());
  }
  EXPECT_TRUE(relay.has_arrived()) << "the context did not wait for its copies";
  EXPECT_TRUE(transfer.wait().timing);
  EXPECT_TRUE(transfer.done());
}

TEST_P(Async, FourStreamsRunAtOnce) {
  const Options options = forcing({});
  std::vector<Relay> relays;
  std::vector<Stream> streams;
  for (std::size_t index = 0; index < 4; ++index) {
    relays.emplace_back(backend(), 2 * kMiB + index);
    streams.push_back(new_stream());
  }
  on_threads(4, [&](unsigned index) {
    relays[index].queue(options, streams[index]).wait();
    EXPECT_TRUE(relays[index].has_arrived());
  });
}

TEST_P(Async, ThreadsShareAStream) {
  const Options options = forcing(staged());
  const Stream stream = new_stream();
  on_threads(4, [&](unsigned) {
    const Relay relay(backend());
    relay.queue(options, stream).wait();
    EXPECT_TRUE(relay.has_arrived());
  });
}

TEST_P(Async, EachThreadsDefaultStreamIsItsOwn) {
  const Options options = forcing(staged());
  const Stream own(nullptr, detail::DefaultStream::per_thread);
  const Relay waiting(backend());
  const Relay passing(backend());
  const auto release = backend().hold(own);
  const Transfer transfer = waiting.queue(options, own);
  on_threads(1, [&](unsigned) { passing.queue(options, own).wait(); });
  EXPECT_TRUE(release()) << kBlocked;
  transfer.wait();
  EXPECT_TRUE(passing.has_arrived());
  EXPECT_TRUE(waiting.has_arrived());
}

TEST_P(Async, AHeldStreamStopsNeitherOtherStreamsNorBlockingCopies) {
  const Options options = forcing(staged());
  const Stream held = new_stream();
  const Stream other = new_stream();
  const Relay waiting(backend(), 5 * kMiB);
  const Relay passing(backend());
  const Relay blocking(backend());
  const auto release = backend().hold(held);
  const Transfer transfer = waiting.queue(forcing({}), held);

  EXPECT_EQ(passing.queue(options, other).wait().fallback, Fallback::none);
  EXPECT_TRUE(passing.has_arrived());
  blocking.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
    EXPECT_EQ(plan_and_copy(dst, src, bytes, other, options).fallback, Fallback::none);
  });
  EXPECT_TRUE(blocking.has_arrived());

  EXPECT_TRUE(release()) << kBlocked;
  transfer.wait();
  EXPECT_TRUE(waiting.has_arrived());
}

TEST_P(Async, OneThreadIsEnough) {
  Context lone(limited_to({.max_threads = 1, .max_pinned_bytes = 4 * kMiB}));
  lone.prepare();
  const Stream stream = new_stream();
  const Relay relay(backend(), 3 * kMiB);
  const auto release = backend().hold(stream);
  const Transfer transfer = relay.queue({.context = &lone}, stream);
  EXPECT_TRUE(release()) << kBlocked;
  EXPECT_EQ(transfer.wait().threads, 1U);
  EXPECT_TRUE(relay.has_arrived());
}

TEST_P(Async, ManyStreamsKeepWithinThePinnedLimit) {
  for (const std::size_t limit : {64 * kKiB, 256 * kKiB, kMiB + 1}) {
    Context tiny(limited_to({.max_pinned_bytes = limit}));
    std::vector<std::pair<Relay, Stream>> relays;
    while (relays.size() < 6) {
      relays.emplace_back(Relay(backend()), new_stream());
    }
    for (const std::pair<Relay, Stream>& each : relays) {
      each.first.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
        plan_and_copy_async(dst, src, bytes, each.second, {.context = &tiny, .plan = staged(256 * kKiB)});
        EXPECT_LE(tiny.pinned_bytes(), limit);
      });
    }
    for (const auto& [relay, stream] : relays) {
      backend().synchronize(stream);
      EXPECT_TRUE(relay.has_arrived()) << limit;
    }
  }
}

TEST_P(Async, AStreamsCopiesReuseItsSlots) {
  Context small(limited_to({.max_pinned_bytes = kMiB}));
  small.prepare();
  const Stream stream = new_stream();
  const Relay relay(backend());
  const auto release = backend().hold(stream);
  for (int round = 0; round < 8; ++round) {
    EXPECT_EQ(relay.queue({.context = &small, .plan = staged()}, stream).plan().fallback, Fallback::none);
  }
  EXPECT_TRUE(release()) << kBlocked;
  backend().synchronize(stream);
  EXPECT_TRUE(relay.has_arrived());
}

}  // namespace
}  // namespace xferplan::test
