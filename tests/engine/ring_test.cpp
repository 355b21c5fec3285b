#include "engine/staging/ring.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <list>
#include <random>

#include "tests/contract/trial.hpp"
#include "tests/support/fake_driver.hpp"

namespace xferplan::test {
namespace {

using detail::Clock;
using detail::Ring;

const Ring::Growth kNoDeadline;

TEST(Ring, PinsOnlyTheRegionsThatAreNeeded) {
  const FakeGpus fake;
  Ring ring(*fake, 64 * kMiB, -1);
  EXPECT_TRUE(ring.take(1, 1, kMiB).slots().empty());
  ring.grow(5, kMiB, kNoDeadline);
  ring.grow(8, kMiB, kNoDeadline);
  EXPECT_EQ(ring.pinned_bytes(), 8 * kMiB);
  EXPECT_EQ(fake->memory().pinned_bytes(), 8 * kMiB);
  ring.unpin();
  EXPECT_EQ(fake->memory().pinned_bytes(), 0U);
}

TEST(Ring, StopsAtItsLimit) {
  const FakeGpus fake;
  Ring ring(*fake, 5 * kMiB + 100, -1);
  ring.grow(100, kMiB, kNoDeadline);
  EXPECT_EQ(fake->memory().peak_pinned_bytes(), 5 * kMiB);
  EXPECT_EQ(ring.take(100, 1, kMiB).slots().size(), 5U);
  EXPECT_EQ(ring.take(100, 1, 4 * kMiB).slots().size(), 1U);
}

TEST(Ring, PastTheDeadlinePinsOneRegionInAll) {
  const FakeGpus fake;
  Ring ring(*fake, 64 * kMiB, -1);
  ring.grow(32, kMiB, {.deadline = Clock::now()});
  ring.grow(32, kMiB, {.deadline = Clock::now()});
  EXPECT_EQ(ring.pinned_bytes(), 4 * kMiB);
}

TEST(Ring, KeepsWhatItHasWhenPinningFailsAndDoesNotRetryAtOnce) {
  const FakeGpus fake;
  Ring ring(*fake, 64 * kMiB, -1);
  fake->fail({.call = Call::pin, .after = 1});
  ring.grow(32, kMiB, kNoDeadline);
  ring.grow(32, kMiB, kNoDeadline);
  EXPECT_EQ(fake->heal(), 1U);
  EXPECT_EQ(ring.take(32, 1, kMiB).slots().size(), 4U);
}

TEST(Ring, LendsEnoughSlotsOrNone) {
  const FakeGpus fake;
  Ring ring(*fake, 4 * kMiB, -1);
  ring.grow(4, kMiB, kNoDeadline);
  {
    const Ring::Lease three = ring.take(3, 3, kMiB);
    EXPECT_EQ(three.slots().size(), 3U);
    EXPECT_TRUE(ring.take(3, 2, kMiB).slots().empty());
    EXPECT_EQ(ring.unlent_bytes(), kMiB);
  }
  EXPECT_EQ(ring.unlent_bytes(), 4 * kMiB);
  EXPECT_EQ(ring.take(1, 1, 4 * kMiB).slots().size(), 1U);
}

TEST(Ring, NoByteIsInTwoLeases) {
  constexpr std::size_t kLimit = 9 * kMiB;
  const FakeGpus fake;
  Ring ring(*fake, kLimit, -1);
  on_threads(4, [&](unsigned thread) {
    std::minstd_rand random(thread + 1);
    std::list<std::pair<Ring::Lease, Bytes>> held;
    for (int round = 0; round < 100; ++round) {
      const std::size_t bytes = 1 + random() % (700 * kKiB);
      ring.grow(2, bytes, kNoDeadline);
      const auto& [lease, mark] = held.emplace_back(ring.take(2, 1, bytes), fresh_bytes(bytes));
      for (const detail::Block& slot : lease.slots()) {
        std::memcpy(fake->memory().reach(slot.device, bytes), mark.data(), bytes);
      }
      if (held.size() == 3) {
        const auto& [oldest, its_mark] = held.front();
        for (const detail::Block& slot : oldest.slots()) {
          ASSERT_TRUE(same_bytes({slot.host, its_mark.size()}, its_mark));
        }
        held.pop_front();
      }
    }
  });
  EXPECT_EQ(ring.unlent_bytes(), kLimit);
  EXPECT_EQ(ring.take(100, 1, kMiB).slots().size(), ring.pinned_bytes() / kMiB);
}

}  // namespace
}  // namespace xferplan::test
