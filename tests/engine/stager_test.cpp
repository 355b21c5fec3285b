// The staging pipeline below the engine, where it can have more threads than this machine has CPUs.

#include "engine/staging/stager.hpp"

#include <gtest/gtest.h>

#include <stdexcept>

#include "engine/cargo.hpp"
#include "engine/host/cpus.hpp"
#include "engine/staging/blocking_run.hpp"
#include "tests/contract/trial.hpp"
#include "tests/engine/probe_side.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

using detail::Stager;

class Staging : public testing::TestWithParam<Mode> {
 protected:
  static constexpr std::size_t kRingBytes = 8 * kMiB;

  Staging() { stager_.prepare(); }
  ~Staging() override { stager_.release(); }

  static Plan sized(Plan plan, Direction direction, std::size_t bytes) {
    plan.direction = direction;
    plan.bytes = bytes;
    return plan;
  }

  void expect_right_bytes(Plan plan) {
    const Trial trial(fake_, plan.direction, plan.bytes,
                      {plan.memory == Memory::untouched ? Kind::untouched : Kind::pageable, 9});
    const detail::ContiguousCargo cargo(
        *fake_,
        detail::Endpoints::between(fake_->locate(trial.dst().data()), fake_->locate(trial.src().data())),
        trial.dst().data(), trial.src().data(), plan.bytes);
    const auto seat = stager_.reserve(plan);
    ASSERT_NE(seat, nullptr);
    const detail::Sides sides = cargo.sides(plan, {});
    stage(*fake_, *seat, plan, *sides.host, sides.device.get(), pages_to_populate(cargo, plan));
    EXPECT_TRUE(trial.dst().holds(trial.src().initial())) << to_string(plan);
  }

  FakeBackend fake_{GetParam()};
  Stager stager_{*fake_, {{.threads = 8, .pinned_bytes = kRingBytes}, -1, detail::usable_cpus().allowed}};
};

INSTANTIATE_TEST_SUITE_P(On, Staging, testing::Values(Mode::deferred, Mode::threaded), [](const auto& mode) {
  return mode.param == Mode::deferred ? "deferred" : "threaded";
});

TEST_P(Staging, SeveralCallersShareEightThreads) {
  on_threads(3, [&](unsigned caller) {
    for (unsigned round = 0; round < 12; ++round) {
      Plan plan = sized(staged(256 * kKiB, 1 + round % 4, 1, 8 - round % 3, kStores.at(round % 3)),
                        kUpAndDown.at((caller + round) % 2), kMiB + 1001 * std::size_t{round});
      plan.streams = plan.slots;
      plan.memory =
          round % 5 == 0 && plan.direction == Direction::down ? Memory::untouched : Memory::pageable;
      expect_right_bytes(plan);
    }
  });
}

TEST_P(Staging, TicketsWrapInTheMiddleOfACopy) {
  for (const Direction direction : kUpAndDown) {
    expect_right_bytes(sized(staged(1000, 4, 3), direction, 150'000));
  }
}

TEST_P(Staging, AFailingHostSideStopsTheCopyAndSparesTheNext) {
  const Buffer device(fake_, Kind::device, kSomeBytes);
  for (const Direction direction : kUpAndDown) {
    for (std::size_t bad_byte = 0; bad_byte < kSomeBytes; bad_byte += kSomeBytes / 6) {
      const ProbeSide side([&](std::size_t offset, std::size_t bytes, std::byte* /*packed*/) {
        if (offset <= bad_byte && bad_byte < offset + bytes) {
          throw std::range_error("unreadable");
        }
      });
      Plan plan = sized(staged(), direction, kSomeBytes);
      detail::ContiguousDevice device_side(*fake_, direction, device.data());
      fake_->streams().synchronize_device(0);
      const std::size_t copies_before = fake_->calls(Call::queue_copy);
      EXPECT_THROW(run_blocking(*fake_, *stager_.reserve(plan), plan, side, &device_side), std::range_error);
      EXPECT_EQ(fake_->streams().queued_operations(), 0U);
      if (direction == Direction::up) {
        EXPECT_LE(fake_->calls(Call::queue_copy) - copies_before, bad_byte / plan.chunk_bytes)
            << "the spoiled chunk was sent";
      }
    }
    expect_right_bytes(sized(staged(), direction, kSomeBytes));
  }
}

TEST_P(Staging, TheHostStageCanRunAlone) {
  for (const Direction direction : kUpAndDown) {
    std::atomic<std::size_t> moved = 0;
    const ProbeSide side(
        [&](std::size_t /*offset*/, std::size_t bytes, std::byte* /*packed*/) { moved += bytes; });
    Plan plan = sized(staged(), direction, kSomeBytes);
    run_blocking(*fake_, *stager_.reserve(plan), plan, side, nullptr);
    EXPECT_EQ(moved, kSomeBytes);
  }
  EXPECT_EQ(fake_->calls(Call::queue_copy), 0U);
}

TEST_P(Staging, WhatANewStreamWasGivenNeverTurnsAFlagBack) {
  Plan plan = sized(staged(), Direction::up, kSomeBytes);
  const auto seat = stager_.reserve(plan);
  const detail::Ticket ticket = seat->lane().draw_tickets(1);
  seat->lane().moved().front().set(ticket);
  fake_->streams().synchronize_device(0);
  EXPECT_TRUE(seat->lane().moved().front().has_reached(ticket));
}

TEST_P(Staging, EachSeatLeavesRoomForTheNext) {
  std::vector<std::unique_ptr<Stager::Seat>> seats;
  std::size_t lent = 0;
  for (int copy = 0; copy < 5; ++copy) {
    Plan plan = sized(staged(kMiB, 32), Direction::up, 100 * kMiB);
    ASSERT_NE(seats.emplace_back(stager_.reserve(plan)), nullptr) << copy;
    EXPECT_EQ(plan.fallback, Fallback::pinned_memory);
    EXPECT_EQ(plan.slots, seats.back()->slots().size());
    lent += plan.slots * plan.chunk_bytes;
  }
  EXPECT_LT(lent, kRingBytes);
}

TEST_P(Staging, WithEveryLaneTakenThereIsNoSeatUntilOneIsFreed) {
  Plan plan = sized(staged(kKiB, 1, 1), Direction::up, kKiB);
  std::vector<std::unique_ptr<Stager::Seat>> seats(detail::kLanes);
  for (auto& seat : seats) {
    ASSERT_NE(seat = stager_.reserve(plan), nullptr);
  }
  EXPECT_EQ(stager_.reserve(plan), nullptr);
  seats.pop_back();
  expect_right_bytes(plan);
}

}  // namespace
}  // namespace xferplan::test
