// A context keeps to its limits, also when many threads share it.

#include <atomic>

#include "tests/contract/contract.hpp"

namespace xferplan::test {
namespace {

TEST_P(Contract, SmallCopiesPinNothing) {
  Context fresh(limited_to({}));
  for (const Direction direction : kUpAndDown) {
    for (const std::size_t bytes : {std::size_t{1}, 4 * kKiB, 128 * kKiB}) {
      EXPECT_EQ(Trial(backend(), direction, bytes).run({.context = &fresh}).route, Route::direct);
    }
  }
  EXPECT_EQ(fresh.pinned_bytes(), 0U);
}

TEST_P(Contract, PrepareDoesAllThePinningWithin64MiB) {
  Context fresh(limited_to({}));
  fresh.prepare();
  EXPECT_EQ(fresh.pinned_bytes(), 64 * kMiB);
  const Trial trial(backend(), Direction::up, 9 * kMiB);
  EXPECT_EQ(trial.run({.context = &fresh, .plan = staged(4 * kMiB)}).fallback, Fallback::none);
  EXPECT_EQ(fresh.pinned_bytes(), 64 * kMiB);
}

TEST_P(Contract, WithNoPinnedMemoryEveryCopyIsCudas) {
  Context none(limited_to({.max_pinned_bytes = 0}));
  none.prepare();
  EXPECT_EQ(Trial(backend(), Direction::up, 8 * kMiB).run({.context = &none}).route, Route::direct);
  const Plan forced = Trial(backend(), Direction::down).run({.context = &none, .plan = staged()});
  EXPECT_EQ(forced.route, Route::direct);
  EXPECT_EQ(forced.fallback, Fallback::pinned_memory);
  EXPECT_EQ(none.pinned_bytes(), 0U);
}

TEST_P(Contract, ATinyRingIsNeverExceeded) {
  for (const std::size_t limit : {std::size_t{1}, 64 * kKiB, 200 * kKiB, 256 * kKiB, kMiB + 1, 5 * kMiB}) {
    Context tiny(limited_to({.max_pinned_bytes = limit}));
    for (const Direction direction : kUpAndDown) {
      const Plan plan =
          Trial(backend(), direction, 3 * kMiB).run({.context = &tiny, .plan = staged(kMiB, 8)});
      EXPECT_LE(tiny.pinned_bytes(), limit);
      EXPECT_LE(plan.slots * plan.chunk_bytes, limit);
      EXPECT_EQ(plan.route, limit < 192 * kKiB ? Route::direct : Route::staged) << limit;
    }
  }
}

TEST_P(Contract, ALoneCopyInAPreparedContextRunsAsPlanned) {
  const Trial trial(backend(), Direction::up, 12 * kMiB);
  for (const std::size_t limit : {256 * kKiB, kMiB, 3 * kMiB, 16 * kMiB}) {
    Context limited(limited_to({.max_pinned_bytes = limit}));
    limited.prepare();
    const Plan plan = trial.run({.context = &limited});
    EXPECT_EQ(plan.fallback, Fallback::none) << limit << ": " << to_string(plan);
  }
}

TEST_P(Contract, OneThreadStagesAlone) {
  Context alone(limited_to({.max_threads = 1}));
  for (const Direction direction : kUpAndDown) {
    const Plan plan = Trial(backend(), direction).run({.context = &alone, .plan = staged()});
    EXPECT_EQ(plan.route, Route::staged);
    EXPECT_EQ(plan.threads, 1U);
  }
}

TEST_P(Contract, AbsurdSettingsAreCutToTheLimits) {
  Context limited(limited_to({.max_threads = 2, .max_pinned_bytes = 8 * kMiB}));
  for (const std::size_t chunk_bytes : {4 * kKiB, ~std::size_t{0}}) {
    const Plan plan = Trial(backend(), Direction::down, chunk_bytes > kMiB ? 9 * kMiB : kSomeBytes)
                          .run({.context = &limited, .plan = staged(chunk_bytes, ~0U, ~0U, ~0U)});
    EXPECT_EQ(plan.route, Route::staged);
    EXPECT_LE(plan.threads, 2U);
    EXPECT_LE(plan.streams, plan.slots);
    EXPECT_LE(limited.pinned_bytes(), 8 * kMiB);
  }
}

TEST_P(Contract, ManyThreadsShareAContextFromItsFirstCopy) {
  Context shared(limited_to({}));
  on_threads(8, [&](unsigned thread) {
    const auto created = backend().create_stream(thread % 2 == 0);
    const std::array<Stream, 3> streams{Stream(), Stream(nullptr, detail::DefaultStream::per_thread),
                                        created.get()};
    for (unsigned round = 0; round < 6; ++round) {
      const Plan plan = round == 4 ? Plan{} : staged(32 * kKiB * (1 + thread), 1 + round, 1 + round % 3);
      const Trial trial(backend(), kUpAndDown.at((thread + round) % 2), kSomeBytes + thread);
      EXPECT_EQ(trial.run({.context = &shared, .plan = plan}, streams.at(round % 3)).route, plan.route);
    }
  });
}

TEST_P(Contract, MoreThreadsThanTheRingHoldsAllSucceed) {
  constexpr unsigned kThreads = 40;
  for (const std::size_t limit : {kMiB, 16 * kMiB}) {
    Context shared(limited_to({.max_pinned_bytes = limit}));
    std::vector<Trial> trials;
    trials.reserve(kThreads);
    for (unsigned thread = 0; thread < kThreads; ++thread) {
      trials.emplace_back(backend(), kUpAndDown.at(thread % 2));
    }
    std::atomic<unsigned> staged_copies = 0;
    on_threads(kThreads, [&](unsigned thread) {
      const Plan plan = trials[thread].run({.context = &shared, .plan = staged()});
      staged_copies += plan.route == Route::staged ? 1 : 0;
      EXPECT_TRUE(plan.route == Route::staged || plan.fallback == Fallback::pinned_memory) << to_string(plan);
    });
    EXPECT_GT(staged_copies, 0U);
    EXPECT_LE(shared.pinned_bytes(), limit);
  }
}

}  // namespace
}  // namespace xferplan::test
