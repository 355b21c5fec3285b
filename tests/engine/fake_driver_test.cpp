// The other tests are only as strict as the fake, so these check that it is strict.

#include "tests/support/fake_driver.hpp"

#include <gtest/gtest.h>

#include <xferplan/xferplan.hpp>

#include "base/units.hpp"
#include "planner/profile/profile_toml.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::test {
namespace {

using detail::DeviceBuffer;
using detail::OwnedStream;

TEST(FakeDriver, DeferredWorkRunsOneOperationForEachQuery) {
  const FakeGpus fake;
  const OwnedStream stream(*fake);
  int ran = 0;
  for (int count = 0; count < 3; ++count) {
    fake->streams().queue(fake->stream_of(stream.handle()), {[&] { ++ran; }});
  }
  EXPECT_EQ(ran, 0);
  EXPECT_FALSE(fake->is_idle(stream.handle()));
  EXPECT_EQ(ran, 1);
  fake->synchronize(stream.handle());
  EXPECT_EQ(ran, 3);
}

TEST(FakeDriver, AGateHoldsItsStreamUntilAnotherSignals) {
  for (const Mode mode : {Mode::deferred, Mode::threaded}) {
    const FakeGpus fake(mode);
    const OwnedStream held(*fake);
    const OwnedStream other(*fake);
    std::uint32_t word = 0;
    const detail::FlagValue flag{fake->pin(&word, sizeof word, false), 7};
    fake->queue_flags(std::nullopt, flag, held.handle());
    EXPECT_FALSE(fake->is_idle(held.handle()));
    fake->queue_flags(flag, std::nullopt, other.handle());
    fake->synchronize(held.handle());
    EXPECT_EQ(word, 7U);
  }
}

TEST(FakeDriver, RefusesOverlappingPinsAndCopiesThatLeaveOne) {
  const FakeGpus fake;
  const DeviceBuffer device(*fake, 100);
  std::vector<std::byte> host(100);
  fake->pin(&host[20], 50, false);
  EXPECT_THROW(fake->pin(&host[69], 10, false), Error);
  EXPECT_THROW(fake->copy(device.data(), &host[20], 51, nullptr), Error);
  EXPECT_NO_THROW(fake->copy(device.data(), host.data(), 21, nullptr));
  EXPECT_NO_THROW(fake->copy(device.data(), &host[20], 50, nullptr));
}

TEST(FakeDriver, FailsTheChosenCall) {
  const FakeGpus fake;
  fake->fail({.call = Call::describe, .after = 1, .once = true});
  EXPECT_NO_THROW(fake->describe(0));
  EXPECT_NO_THROW(fake->current_device());
  EXPECT_THROW(fake->describe(0), Error);
  EXPECT_NO_THROW(fake->describe(0));
  EXPECT_EQ(fake->heal(), 1U);
}

TEST(KnownProfile, SurvivesTomlAndStagesMidSizeCopies) {
  const Profile profile = profile_of(detail::parse_profile(format_profile(known_profile_data()), "known"));
  for (const unsigned threads : {1U, 8U}) {
    const Planner planner(profile, {.max_threads = threads});
    EXPECT_EQ(planner.plan({.bytes = 4 * detail::kKiB}).route, Route::direct);
    EXPECT_EQ(planner.plan({.bytes = 512 * detail::kKiB}).route, Route::staged);
    EXPECT_EQ(planner.plan({.bytes = detail::kGiB, .direction = Direction::down}).route, Route::staged);
  }
}

}  // namespace
}  // namespace xferplan::test
