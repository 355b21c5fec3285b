// An asynchronous copy moves the right bytes, at its place in the stream.

#include <cstring>

#include "tests/contract/async_contract.hpp"
#include "tests/planner/scratch.hpp"

namespace xferplan::test {

INSTANTIATE_TEST_SUITE_P(On, Async, testing::ValuesIn(backend_names()),
                         [](const auto& backend) { return backend.param; });

namespace {

constexpr std::byte kFill{0x5A};

TEST_P(Async, MovesEveryKindOfMemoryAtEverySize) {
  const Stream stream = new_stream();
  for (const Kind kind :
       {Kind::pageable, Kind::untouched, Kind::file_mapped, Kind::pinned, Kind::managed, Kind::device}) {
    for (const std::size_t bytes : {std::size_t{1}, 4 * kKiB - 1, 64 * kKiB + 1, 2 * kMiB + 77}) {
      for (const Direction direction : kUpAndDown) {
        const Trial trial(backend(), direction, bytes, {kind, 3}, 1);
        const Plan plan = queue(trial, forcing({}), stream).wait();
        EXPECT_TRUE(has_arrived(trial)) << kind << ", " << to_string(plan);
        EXPECT_EQ(plan.bytes, bytes);
        EXPECT_FALSE(plan.may_block) << kind << ", " << to_string(plan);
      }
    }
  }
}

TEST_P(Async, MovesWithEveryStoreAndCountOfSlots) {
  for (const Store store : kStores) {
    for (const unsigned slots : {1U, 2U, 3U, 8U}) {
      const Relay relay(backend());
      const Plan plan = relay.queue(forcing(staged(64 * kKiB, slots, 1, 4, store)), {}).wait();
      EXPECT_TRUE(relay.has_arrived()) << to_string(plan);
      EXPECT_EQ(plan.route, Route::staged);
      EXPECT_EQ(plan.store, store);
    }
  }
}

TEST_P(Async, ReturnsWhileTheStreamIsHeldAndKeepsItsOrder) {
  const Options options = forcing({});
  for (const Stream stream : every_stream()) {
    for (const Kind kind : {Kind::pageable, Kind::untouched, Kind::file_mapped, Kind::pinned}) {
      for (const std::size_t bytes : {std::size_t{256}, kMiB + 5}) {
        const Relay relay(backend(), bytes, Relay::through(kind));
        const auto release = backend().hold(stream);
        const Transfer transfer = relay.queue(options, stream);
        EXPECT_FALSE(transfer.done());
        EXPECT_TRUE(relay.last().holds(relay.last().initial()));
        ASSERT_TRUE(release()) << kBlocked << ": " << kind << ", " << to_string(transfer.plan());
        backend().synchronize(stream);
        EXPECT_TRUE(relay.has_arrived()) << kind << ", " << to_string(transfer.plan());
        EXPECT_TRUE(transfer.done());
      }
    }
  }
}

TEST_P(Async, ReadsAfterEarlierWorkAndBeforeLaterWork) {
  const Options options = forcing(staged());
  for (const Stream stream : every_stream()) {
    for (const Direction direction : kUpAndDown) {
      const Trial trial(backend(), direction);
      backend().queue_slow_fill(trial.src().data(), kFill, kSomeBytes, stream);
      queue(trial, options, stream);
      backend().queue_slow_fill(trial.src().data(), ~kFill, kSomeBytes, stream);
      backend().synchronize(stream);
      EXPECT_TRUE(trial.dst().holds(Bytes(kSomeBytes, kFill))) << to_string(direction);
    }
  }
}

TEST_P(Async, FollowsTheLegacyStreamAndIsFollowedByIt) {
  const Options options = forcing(staged());
  const std::array streams{new_stream(true), Stream()};
  const Relay relay(backend());
  const auto release = backend().hold({});
  std::size_t leg = 0;
  relay.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
    plan_and_copy_async(dst, src, bytes, streams.at(leg++ % 2), options);
  });
  EXPECT_TRUE(release()) << kBlocked;
  backend().synchronize({});
  EXPECT_TRUE(relay.has_arrived());
}

TEST_P(Async, ABlockingCopyFollowsQueuedOnes) {
  for (const Stream stream : every_stream()) {
    for (const Plan& plan : every_route()) {
      const Relay relay(backend());
      const Buffer device(backend(), Kind::device, kSomeBytes);
      relay.queue(forcing(staged()), stream);
      plan_and_copy(device.data(), relay.last().data(), kSomeBytes, stream, forcing(plan));
      backend().synchronize(stream);
      EXPECT_TRUE(device.holds(relay.first().initial())) << to_string(plan.route);
    }
  }
}

TEST_P(Async, ShapesAndBatchesKeepTheOrder) {
  constexpr std::size_t kWidth = 96;
  constexpr std::size_t kRows = 4000;
  constexpr std::size_t kPitch = 2 * kWidth;
  constexpr auto kStride = static_cast<std::ptrdiff_t>(kPitch);
  // The embedded profile has curves for shapes, which a backend's may lack.
  Context shaped({.profile = Profile::embedded(), .limits = {.max_pinned_bytes = 16 * kMiB}});
  shaped.prepare();
  const Options options{.context = &shaped};
  const Stream stream = new_stream();
  // Each moves the left or the right half of every row.
  const std::array<std::function<Transfer(std::byte*, const std::byte*)>, 4> forms{
      [&](std::byte* dst, const std::byte* src) {
        return plan_and_copy_2d_async(dst, kPitch, src, kPitch, kWidth, kRows, stream, options);
      },
      [&](std::byte* dst, const std::byte* src) {
        const Pitches pitches{kPitch, kPitch * kRows / 4};
        return plan_and_copy_3d_async(dst, pitches, src, pitches, kWidth, kRows / 4, 4, stream, options);
      },
      [&](std::byte* dst, const std::byte* src) {
        const std::array dimensions{Dimension{kRows, kStride, kStride}};
        return plan_and_copy_strided_async(dst, src, kWidth, dimensions, stream, options);
      },
      [&](std::byte* dst, const std::byte* src) {
        std::vector<Copy> pieces;
        pieces.reserve(kRows);
        for (std::size_t row = 0; row < kRows; ++row) {
          pieces.push_back({dst + row * kPitch, src + row * kPitch, kWidth});
        }
        return plan_and_copy_batch_async(pieces, stream, options);
      }};
  for (const Kind kind : {Kind::pageable, Kind::pinned}) {
    for (std::size_t form = 0; form < forms.size(); ++form) {
      const Relay relay(backend(), kPitch * kRows, Relay::through(kind));
      const auto release = backend().hold(stream);
      relay.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t /*bytes*/) {
        for (const std::size_t half : {std::size_t{0}, kWidth}) {
          const Plan plan = forms.at(form)(dst + half, src + half).plan();
          EXPECT_FALSE(plan.may_block) << to_string(plan);
        }
      });
      ASSERT_TRUE(release()) << kBlocked << ": form " << form << ", " << kind;
      backend().synchronize(stream);
      EXPECT_TRUE(relay.has_arrived()) << "form " << form << ", " << kind;
    }
  }
}

TEST_P(Async, EachReplayOfACaptureMovesTheCurrentBytes) {
  const Stream stream = new_stream();
  Context fresh(limited_to({}));
  for (const Kind kind : {Kind::pinned, Kind::pageable}) {
    const Relay relay(backend(), kSomeBytes, {kind, Kind::device, kind});
    Transfer transfer;
    const auto replay = backend().capture(
        stream, [&] { transfer = relay.queue({.context = &fresh, .timed = true}, stream); });
    EXPECT_TRUE(transfer.done());
    const Plan plan = transfer.wait();
    EXPECT_EQ(plan.route, Route::direct);
    EXPECT_EQ(plan.fallback, Fallback::capture);
    EXPECT_FALSE(plan.timing);
    EXPECT_TRUE(relay.last().holds(relay.last().initial())) << "the copy ran during the capture";
    for (int round = 0; round < 2; ++round) {
      const Bytes current = fresh_bytes(kSomeBytes);
      std::memcpy(relay.first().data(), current.data(), kSomeBytes);
      replay();
      EXPECT_TRUE(relay.last().holds(current)) << kind;
    }
  }
  EXPECT_EQ(fresh.pinned_bytes(), 0U);
}

/// Copies behind slow work that fills the source, by a route that has to wait for it.
Plan expect_to_block_in_order(Backend& backend, const Trial& trial, const Options& options, Stream stream) {
  const std::size_t bytes = trial.src().size();
  Plan plan;
  // On a busy machine the fill may end before the call, and a small upload into an idle stream does not
  // block.
  for (int tries = 0; tries < 20 && !plan.may_block; ++tries) {
    backend.queue_slow_fill(trial.src().data(), kFill, bytes, stream);
    plan = queue(trial, options, stream).wait();
    EXPECT_TRUE(trial.dst().holds(Bytes(bytes, kFill))) << to_string(plan);
  }
  EXPECT_TRUE(plan.may_block) << to_string(plan);
  return plan;
}

TEST_P(Async, WithoutARingItBlocksInOrder) {
  Context none(limited_to({.max_pinned_bytes = 0}));
  for (const Stream stream : every_stream()) {
    // CUDA reads a small pageable source at the time of the call.
    for (const std::size_t bytes : {std::size_t{256}, kSomeBytes}) {
      for (const Direction direction : kUpAndDown) {
        expect_to_block_in_order(backend(), Trial(backend(), direction, bytes), {.context = &none}, stream);
      }
    }
  }
}

TEST_P(Async, WhenDisabledItBlocksInOrder) {
  const ScopedVariable disable("XFERPLAN_DISABLE", "1");
  Context disabled(limited_to({}));
  for (const Stream stream : {Stream(), new_stream()}) {
    for (const Direction direction : kUpAndDown) {
      const Trial trial(backend(), direction, 256);
      EXPECT_EQ(expect_to_block_in_order(backend(), trial, {.context = &disabled}, stream).fallback,
                Fallback::disabled);
    }
  }
}

TEST_P(Async, WhatCudaCannotQueueBlocksInOrder) {
  for (const Stream stream : {Stream(), new_stream()}) {
    for (const auto& [dst, src] :
         {std::pair{Kind::pageable, Kind::pageable}, std::pair{Kind::pageable, Kind::pinned},
          std::pair{Kind::pinned, Kind::pinned}, std::pair{Kind::managed, Kind::pageable}}) {
      SCOPED_TRACE(testing::Message() << src << " to " << dst);
      expect_to_block_in_order(backend(), Trial(backend(), {dst}, {src}, 256), forcing({}), stream);
    }
    for (const Route route : {Route::direct, Route::registered}) {
      expect_to_block_in_order(backend(), Trial(backend(), Direction::up), forcing(Plan{.route = route}),
                               stream);
    }
  }
}

}  // namespace
}  // namespace xferplan::test
