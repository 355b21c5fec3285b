// The polled route moves the right bytes, and the planner's choice of it keeps the caller's rules.

#include <algorithm>

#include "tests/contract/contract.hpp"
#include "tests/contract/shape_trial.hpp"

namespace xferplan::test {
namespace {

/// Runs the trial until its kernel is not revoked, and checks the bytes each time.
template <typename AnyTrial>
testing::AssertionResult polls(const AnyTrial& trial, const Options& options, Stream stream = {}) {
  Plan plan;
  for (int attempt = 0; attempt < 5; ++attempt) {
    plan = trial.run(options, stream);
    if (plan.route == Route::polled) {
      return testing::AssertionSuccess();
    }
  }
  return testing::AssertionFailure() << to_string(plan);
}

TEST_P(Contract, PollsEveryKindOfHostMemoryWithEveryStore) {
  for (const Direction direction : kUpAndDown) {
    for (const Kind kind : {Kind::pageable, Kind::untouched, Kind::file_mapped, Kind::pinned}) {
      for (const Store store : kStores) {
        EXPECT_TRUE(polls(Trial(backend(), direction, kMiB + 4099, {kind, 5}),
                          forcing(polled(staged(128 * kKiB, 3, 1, 4, store)))));
      }
    }
  }
}

TEST_P(Contract, PollsSizesAroundSliceAndRingBoundariesAtAnyAlignment) {
  const auto stream = backend().create_stream(false);
  for (const Direction direction : kUpAndDown) {
    for (const std::size_t near : {std::size_t{16}, 16 * kKiB, 192 * kKiB, 400 * kKiB}) {
      for (const std::size_t bytes : {near - 15, near - 1, near, near + 1}) {
        for (const std::size_t device_offset : {0U, 4U, 7U}) {
          const Trial trial(backend(), direction, bytes, {Kind::pageable, -bytes % (64 * kKiB)},
                            device_offset);
          EXPECT_TRUE(polls(trial, forcing(polled()), stream.get())) << bytes;
        }
      }
    }
  }
}

TEST_P(Contract, PollsMoreSlicesThanTheRingHasPositions) {
  for (const Direction direction : kUpAndDown) {
    EXPECT_TRUE(polls(Trial(backend(), direction, 21 * kMiB + 16), forcing(polled(staged(kMiB, 6, 1, 3)))));
  }
}

TEST_P(Contract, PollsRowsAndBatches) {
  Random random(3);
  for (const Way& way : {kUp, kDown, kPinnedUp, kPinnedDown}) {
    for (const Array& array : {rectangle(3, 40'000, 5, 7), rectangle(2500, 100, 2600, 4096)}) {
      EXPECT_TRUE(polls(ShapeTrial(backend(), way, array), forcing(polled())));
    }
    std::vector<std::size_t> sizes(300);
    std::ranges::generate(sizes, [&] { return random.size_up_to(40'000); });
    EXPECT_TRUE(polls(ShapeTrial(backend(), std::span(&way, 1), sizes, random), forcing(polled())));
  }
}

TEST_P(Contract, APolledCopyFollowsItsStreamsEarlierWork) {
  const auto stream = backend().create_stream(false);
  for (const Way& way : {kPinnedUp, kDown}) {
    ShapeTrial trial(backend(), way, rectangle(100 * kKiB, 1, 100 * kKiB, 100 * kKiB));
    trial.queue_slow_fill(std::byte{7}, stream.get());
    EXPECT_TRUE(ran_by(trial.run(forcing(polled()), stream.get()), Route::polled));
  }
}

TEST_P(Contract, ThreadsBeyondThePollingStreamsTakeAnotherRoute) {
  const Options options = forcing(polled(staged(64 * kKiB, 3, 1, 2)));
  on_threads(5, [&](unsigned index) {
    const auto stream = backend().create_stream(false);
    const Trial trial(backend(), kUpAndDown.at(index % 2));
    for (int copy = 0; copy < 10; ++copy) {
      const Plan plan = trial.run(options, stream.get());
      EXPECT_EQ(plan.route == Route::polled, plan.fallback == Fallback::none) << to_string(plan);
    }
  });
}

TEST_P(Contract, AContextThatIsNotPreparedDoesNotPoll) {
  Context fresh(limited_to({}));
  const Plan plan = Trial(backend(), Direction::up).run({.context = &fresh, .plan = polled()});
  EXPECT_NE(plan.route, Route::polled);
  EXPECT_EQ(plan.fallback, Fallback::kernels);
}

}  // namespace
}  // namespace xferplan::test
