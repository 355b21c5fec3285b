// The staging pipeline below the engine, where it can have more threads than this machine has CPUs.

#include "engine/staging/stager.hpp"

#include <gtest/gtest.h>

#include <stdexcept>

#include "engine/copies/contiguous.hpp"
#include "engine/exec/executor.hpp"
#include "engine/host/cpus.hpp"
#include "engine/staging/blocking_run.hpp"
#include "tests/contract/trial.hpp"
#include "tests/contract/watchdog.hpp"
#include "tests/engine/host_faults.hpp"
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
    const detail::ContiguousDescriptor descriptor(
        *fake_,
        detail::Endpoints::between(fake_->locate(trial.dst().data()), fake_->locate(trial.src().data())),
        trial.dst().data(), trial.src().data(), plan.bytes);
    const auto [lease, allowance] = stager_.reserve_with_streams(plan);
    ASSERT_NE(lease, nullptr);
    plan.chunk_bytes = allowance.chunk_bytes;
    plan.streams = allowance.streams;
    const detail::Sides sides = descriptor.sides(plan, {});
    stage(*fake_, *lease, plan, *sides.host, sides.device.get(), pages_to_populate(descriptor, plan));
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

/// A contiguous copy that passes over its first bytes, so that it can be long and yet quick.
class SkippingDescriptor final : public detail::CopyDescriptor {
 public:
  static constexpr std::size_t kSkipped = 4092 * kMiB;

  explicit SkippingDescriptor(const detail::ContiguousDescriptor& whole)
      : CopyDescriptor(whole.driver(), whole.ends()), whole_(whole) {}

  [[nodiscard]] detail::Task task() const override { return whole_.task(); }
  [[nodiscard]] std::span<std::byte> host_range() const override { return {}; }
  void queue_directly(detail::StreamHandle /*stream*/) const override { ADD_FAILURE(); }
  void queue_kernel(const detail::AuxBuffers& /*aux*/, detail::StreamHandle /*stream*/) const override {
    ADD_FAILURE();
  }

  [[nodiscard]] detail::Sides sides(const Plan& plan, const detail::AuxBuffers& aux) const override {
    struct Device final : detail::DeviceSide {
      void queue(std::size_t offset, std::size_t bytes, const detail::Block& slot,
                 detail::StreamHandle stream) override {
        if (offset >= kSkipped) whole->device->queue(offset, bytes, slot, stream);
      }
      std::shared_ptr<detail::Sides> whole;
    };
    auto device = std::make_unique<Device>();
    device->whole = std::make_shared<detail::Sides>(whole_.sides(plan, aux));
    const auto move = [whole = device->whole](std::size_t offset, std::size_t bytes, std::byte* packed) {
      if (offset >= kSkipped) whole->host->move(offset, bytes, packed);
    };
    return {std::make_unique<ProbeSide>(move), std::move(device)};
  }

 private:
  const detail::ContiguousDescriptor& whole_;
};

TEST(LongCopies, ReachPast4GiBBlockingAndQueued) {
  constexpr std::size_t kTail = 5 * kMiB + 1;
  constexpr std::size_t kBytes = SkippingDescriptor::kSkipped + kTail;
  FakeBackend fake(Mode::threaded);
  Context context({.profile = known_profile()});
  context.prepare();
  const Options options{.context = &context, .plan = staged(4 * kMiB)};
  const auto host = fake.allocate(Kind::managed, kBytes);  // Only for its pages, which take no memory.
  const auto device = fake.allocate(Kind::device, kBytes);
  const detail::ContiguousDescriptor whole(*fake, detail::Endpoints::between(fake->locate(device.get()), {}),
                                           device.get(), host.get(), kBytes);
  const SkippingDescriptor descriptor(whole);
  const auto run = [&](detail::TransferState* state) {
    return detail::CopyExecutor(descriptor, {Stream().handle(), &options, state}).run();
  };
  for (const bool queued : {false, true}) {
    const Bytes sent = fresh_bytes(kTail);
    fake.copy(host.get() + SkippingDescriptor::kSkipped, sent.data(), kTail);
    queued ? detail::make_transfer(Stream().handle(), options, run).wait() : run(nullptr);
    Bytes arrived(kTail);
    fake.copy(arrived.data(), device.get() + SkippingDescriptor::kSkipped, kTail);
    EXPECT_TRUE(same_bytes(arrived, sent)) << queued;
  }
}

// The caller leaves a disk to the workers, so a chunk that none of them notices would never move.
TEST_P(Staging, WorkersThatFallAsleepAsAChunkOpensAreWokenAgain) {
  struct Disk final : detail::HostSide {
    void move(std::size_t /*offset*/, std::size_t bytes, std::byte* /*packed*/) const override {
      moved += bytes;
    }
    [[nodiscard]] bool may_block() const override { return true; }
    mutable std::atomic<std::size_t> moved{0};
  } disk;
  /// Each chunk takes a little longer than the last, so that some meet the workers on their way to sleep.
  struct SlowingLink final : detail::DeviceSide {
    void queue(std::size_t offset, std::size_t /*bytes*/, const detail::Block& /*slot*/,
               detail::StreamHandle /*stream*/) override {
      std::this_thread::sleep_for(std::chrono::microseconds(100 * offset / kKiB));
    }
  } link;
  const Watchdog watchdog(std::chrono::seconds(60));
  const Plan plan = sized(staged(kKiB, 1, 1, 2), Direction::down, 30 * kKiB);
  fail_on_host(HostFault::descheduling, 0, false);
  run_blocking(*fake_, *stager_.reserve_with_streams(plan).lease, plan, disk, &link);
  EXPECT_GT(heal_host(), 0U);
  EXPECT_EQ(disk.moved, plan.bytes);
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
      const Plan plan = sized(staged(), direction, kSomeBytes);
      detail::ContiguousDevice device_side(*fake_, direction, device.data());
      fake_->streams().synchronize_device(0);
      const std::size_t copies_before = fake_->calls(Call::queue_copy);
      EXPECT_THROW(run_blocking(*fake_, *stager_.reserve_with_streams(plan).lease, plan, side, &device_side),
                   std::range_error);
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
    const Plan plan = sized(staged(), direction, kSomeBytes);
    run_blocking(*fake_, *stager_.reserve_with_streams(plan).lease, plan, side, nullptr);
    EXPECT_EQ(moved, kSomeBytes);
  }
  EXPECT_EQ(fake_->calls(Call::queue_copy), 0U);
}

TEST_P(Staging, WhatANewStreamWasGivenNeverTurnsAFlagBack) {
  const Plan plan = sized(staged(), Direction::up, kSomeBytes);
  const auto lease = stager_.reserve_with_streams(plan).lease;
  const detail::Ticket ticket = lease->channel().draw_tickets(1);
  lease->channel().moved().front().set(ticket);
  fake_->streams().synchronize_device(0);
  EXPECT_TRUE(lease->channel().moved().front().has_reached(ticket));
}

TEST_P(Staging, EachLeaseLeavesRoomForTheNext) {
  std::vector<std::unique_ptr<Stager::ChannelLease>> leases;
  std::size_t lent = 0;
  for (int copy = 0; copy < 5; ++copy) {
    const Plan plan = sized(staged(kMiB, 32), Direction::up, 100 * kMiB);
    auto [lease, allowance] = stager_.reserve_with_streams(plan);
    ASSERT_NE(leases.emplace_back(std::move(lease)), nullptr) << copy;
    EXPECT_EQ(allowance.lack, Fallback::pinned_memory);
    EXPECT_EQ(allowance.slots, leases.back()->slots().size());
    lent += allowance.slots * allowance.chunk_bytes;
  }
  EXPECT_LT(lent, kRingBytes);
}

TEST_P(Staging, WithEveryChannelTakenThereIsNoLeaseUntilOneIsFreed) {
  const Plan plan = sized(staged(kKiB, 1, 1), Direction::up, kKiB);
  std::vector<std::unique_ptr<Stager::ChannelLease>> leases(detail::kChannels);
  for (auto& lease : leases) {
    ASSERT_NE(lease = stager_.reserve_with_streams(plan, Stream().handle()).lease, nullptr);
  }
  EXPECT_EQ(stager_.reserve_with_streams(plan, Stream().handle()).lease, nullptr);
  leases.front().reset();
  expect_right_bytes(plan);
}

}  // namespace
}  // namespace xferplan::test
