// Every route moves the right bytes, and no others, whatever the memory, size and alignment.

#include <algorithm>
#include <fstream>
#include <random>

#include "tests/contract/contract.hpp"

namespace xferplan::test {
namespace {

constexpr std::array kUnpinned{Kind::pageable, Kind::untouched, Kind::file_mapped};
constexpr std::array kHostKinds{Kind::pageable, Kind::untouched, Kind::file_mapped, Kind::pinned};
/// Large enough for the library to look at the pages.
constexpr std::size_t kProbedBytes = kMiB + 4099;

TEST_P(Contract, StagesEveryKindOfHostMemoryWithEveryStore) {
  for (const Direction direction : kUpAndDown) {
    for (const Kind kind : kHostKinds) {
      for (const Store store : kStores) {
        const Plan plan = Trial(backend(), direction, kProbedBytes, {kind, 5})
                              .run(forcing(staged(128 * kKiB, 3, 2, 4, store)));
        EXPECT_EQ(plan.route, Route::staged);
        EXPECT_EQ(plan.direction, direction);
        EXPECT_EQ(plan.chunk_bytes, 128 * kKiB);
        EXPECT_EQ(plan.slots, 3U);
        EXPECT_EQ(plan.streams, 2U);
        EXPECT_EQ(plan.store, store);
        EXPECT_EQ(plan.fallback, Fallback::none);
      }
    }
  }
}

TEST_P(Contract, RegistersUnpinnedMemoryForTheCallOnly) {
  for (const Direction direction : kUpAndDown) {
    for (const Kind kind : kUnpinned) {
      const Trial trial(backend(), direction, kProbedBytes, {kind, 5});
      const Plan plan = trial.run(forcing(Plan{.route = Route::registered}));
      // Some drivers and file systems do not pin a mapped file.
      if (kind != Kind::file_mapped || plan.fallback != Fallback::pinned_memory) {
        EXPECT_EQ(plan.route, Route::registered) << kind;
      }
      EXPECT_FALSE(backend().is_pinned(trial.src().data()));
      EXPECT_FALSE(backend().is_pinned(trial.dst().data()));
    }
  }
}

TEST_P(Contract, CopiesBetweenAnyTwoKindsOfMemory) {
  const auto on_device = [](Kind kind) { return kind == Kind::device || kind == Kind::managed; };
  const auto created = backend().create_stream(false);
  for (const Kind dst : {Kind::pageable, Kind::pinned, Kind::managed, Kind::device}) {
    for (const Kind src : {Kind::pageable, Kind::file_mapped, Kind::pinned, Kind::managed, Kind::device}) {
      const Direction to_device = on_device(src) ? Direction::device : Direction::up;
      const Direction to_host = on_device(src) ? Direction::down : Direction::host;
      for (const Stream stream : {Stream(), Stream(created.get())}) {
        const Plan plan = Trial(backend(), {dst, 3}, {src, 1}, 70'001).run(planned(), stream);
        EXPECT_EQ(plan.direction, on_device(dst) ? to_device : to_host) << src << " to " << dst;
        EXPECT_EQ(plan.memory == Memory::managed, dst == Kind::managed || src == Kind::managed);
        const bool may_stage = (plan.direction == Direction::up || plan.direction == Direction::down) &&
                               plan.memory != Memory::pinned && plan.memory != Memory::managed;
        EXPECT_TRUE(may_stage || plan.route == Route::direct) << to_string(plan);
      }
    }
  }
}

TEST_P(Contract, HandsSmallCopiesToCudaUnexamined) {
  const auto created = backend().create_stream(false);
  for (const Kind dst : {Kind::pageable, Kind::pinned, Kind::managed, Kind::device}) {
    for (const Kind src : {Kind::pageable, Kind::pinned, Kind::managed, Kind::device}) {
      for (const Stream stream : {Stream(), Stream(created.get())}) {
        const Plan plan = Trial(backend(), {dst, 3}, {src, 1}, 30'001).run({.context = &context()}, stream);
        EXPECT_EQ(plan.route, Route::direct);
        EXPECT_FALSE(plan.examined);
      }
    }
  }
}

TEST_P(Contract, LeavesLargeCopiesToCudaWhereStagingCannotGain) {
  for (const auto& [dst, src] : {std::pair{Kind::device, Kind::pinned},
                                 {Kind::device, Kind::device},
                                 {Kind::managed, Kind::pageable},
                                 {Kind::pageable, Kind::pageable}}) {
    EXPECT_EQ(Trial(backend(), {dst}, {src}, 8 * kMiB).run(planned()).route, Route::direct);
  }
}

TEST_P(Contract, ReturnsThePlannersPlanForAPinnedBlock) {
  constexpr std::size_t kBytes = 20 * kMiB + 1;
  const auto created = backend().create_stream(false);
  for (const Direction direction : kUpAndDown) {
    const Plan expected =
        context().planner().plan(Request{.bytes = kBytes, .direction = direction, .memory = Memory::pinned});
    const auto run = [&](const Options& options, Stream stream = {}) {
      return Trial(backend(), direction, kBytes, {Kind::pinned}).run(options, stream);
    };
    for (const Stream stream : {Stream(), Stream(created.get())}) {
      EXPECT_EQ(to_string(run({.context = &context()}, stream)), to_string(expected));
    }
    EXPECT_TRUE(run({.context = &context(), .timed = true}).timing);
    EXPECT_EQ(run(forcing(staged())).route, Route::staged);
  }
}

TEST_P(Contract, TellsKindsOfHostMemoryApart) {
  if (!std::ifstream("/proc/self/pagemap")) {
    GTEST_SKIP() << "this system does not show a process its page table";
  }
  const auto memory_of = [&](Direction direction, Kind kind) {
    return Trial(backend(), direction, 8 * kMiB, {kind}).run(planned()).memory;
  };
  EXPECT_EQ(memory_of(Direction::up, Kind::pageable), Memory::pageable);
  EXPECT_EQ(memory_of(Direction::up, Kind::file_mapped), Memory::file_mapped);
  EXPECT_EQ(memory_of(Direction::down, Kind::untouched), Memory::untouched);
  EXPECT_EQ(memory_of(Direction::down, Kind::pinned), Memory::pinned);
}

TEST_P(Contract, StagesALargePageableCopyUnasked) {
  Context fresh(limited_to({}));
  for (const Direction direction : kUpAndDown) {
    const Request request{
        .bytes = 20 * kMiB + 1, .direction = direction, .after_idle = true, .copy_engines_only = true};
    if (fresh.planner().plan(request).route == Route::direct) {
      GTEST_SKIP() << "too few CPUs for staging to pay";
    }
    EXPECT_EQ(Trial(backend(), direction, request.bytes).run({.context = &fresh}).route, Route::staged);
  }
}

TEST_P(Contract, NeedsNoSetUp) {
  for (const Direction direction : kUpAndDown) {
    for (const std::size_t bytes : {std::size_t{100}, 12 * kMiB}) {
      const Plan plan = Trial(backend(), direction, bytes).run({});
      EXPECT_TRUE(plan.examined ? plan.direction == direction : plan.route == Route::direct);
    }
    EXPECT_EQ(Trial(backend(), direction).run({.plan = staged()}).route, Route::staged);
  }
  EXPECT_GT(Context::shared().pinned_bytes(), 0U);
}

TEST_P(Contract, CopiesSizesAroundChunkAndSlotBoundaries) {
  constexpr std::size_t kChunk = 64 * kKiB;
  for (const Direction direction : kUpAndDown) {
    for (const unsigned slots : {1U, 2U, 3U}) {
      for (const std::size_t chunks : {1U, slots + 1, 2 * slots + 1}) {
        for (const std::size_t bytes : {chunks * kChunk - 1, chunks * kChunk, chunks * kChunk + 1}) {
          EXPECT_EQ(Trial(backend(), direction, bytes).run(forcing(staged(kChunk, slots))).route,
                    Route::staged);
        }
      }
    }
  }
}

TEST_P(Contract, CopiesOddSizesAtOddAlignments) {
  for (const Direction direction : kUpAndDown) {
    for (const Plan& plan : every_route()) {
      for (const std::size_t bytes : {1U, 63U, 65U, 4097U, 100'003U}) {
        // The last offset ends the buffer at an inaccessible page.
        for (const std::size_t offset : {std::size_t{0}, std::size_t{33}, -bytes % (64 * kKiB)}) {
          const Trial trial(backend(), direction, bytes, {Kind::pageable, offset}, bytes % 7);
          EXPECT_EQ(trial.run(forcing(plan)).route, plan.route);
        }
      }
    }
  }
}

TEST_P(Contract, StagesInChunksOfAnySize) {
  for (const Direction direction : kUpAndDown) {
    for (const std::size_t chunk : {1U, 7U, 4097U, 65'537U}) {
      EXPECT_EQ(Trial(backend(), direction, 9 * chunk + chunk / 2).run(forcing(staged(chunk))).chunk_bytes,
                chunk);
    }
  }
}

TEST_P(Contract, StagesWithRandomSettings) {
  std::mt19937 random(20240229);  // The same cases on every run.
  const auto up_to = [&](unsigned most) { return 1 + static_cast<unsigned>(random() % most); };
  for (int round = 0; round < 60; ++round) {
    const unsigned chunk = up_to(1U << (10 + up_to(8)));
    const Plan plan = staged(chunk, up_to(8), up_to(4), up_to(16), kStores.at(up_to(3) - 1));
    const End host{kHostKinds.at(up_to(4) - 1), up_to(5000)};
    const Trial trial(backend(), kUpAndDown.at(up_to(2) - 1), up_to(20 * chunk), host, up_to(300));
    EXPECT_EQ(trial.run(forcing(plan)).route, Route::staged);
  }
}

}  // namespace
}  // namespace xferplan::test
