// No copy waits for another stream's kernel, neither before prepare() nor after.

#include <xferplan.h>

#include "tests/contract/async_contract.hpp"
#include "tests/contract/shape_trial.hpp"

namespace xferplan::test {
namespace {

constexpr unsigned kCopiers = 16;

TEST_P(Async, BlockingCopiesOnManyThreadsWaitForNoOtherStream) {
  for (const bool prepared : {false, true}) {
    Context fresh(limited_to({}));
    if (prepared) {
      fresh.prepare();
    }
    std::vector<std::pair<Trial, Stream>> copies;
    while (copies.size() < kCopiers) {
      copies.emplace_back(Trial(backend(), kUpAndDown.at(copies.size() % 2)), new_stream());
    }
    const Stream busy = new_stream();
    const auto release = backend().hold(busy);
    on_threads(kCopiers, [&](unsigned index) {
      const auto& [trial, stream] = copies[index];
      trial.copy({.context = &fresh, .plan = staged(64 * kKiB, 4, 4), .copy_engines_only = true}, stream);
    });
    EXPECT_TRUE(release()) << kBlocked;
    backend().synchronize(busy);
    for (const auto& [trial, stream] : copies) {
      EXPECT_TRUE(has_arrived(trial));
    }
  }
}

TEST_P(Async, TheFirstCallOfEachOfManyStreamsReturnsAtOnce) {
  Context fresh(limited_to({}));
  fresh.prepare();
  std::vector<std::pair<Trial, Stream>> copies;
  while (copies.size() < 12) {
    copies.emplace_back(Trial(backend(), Direction::up), new_stream());
  }
  const Stream busy = new_stream();
  const auto release = backend().hold(busy);
  for (const auto& [trial, stream] : copies) {
    EXPECT_FALSE(queue(trial, {.context = &fresh, .timed = true}, stream).plan().may_block);
  }
  EXPECT_TRUE(release()) << kBlocked;
  for (const auto& [trial, stream] : copies) {
    backend().synchronize(stream);
    EXPECT_TRUE(has_arrived(trial));
  }
  backend().synchronize(busy);
}

TEST_P(Async, AFirstStridedCopyReturnsAtOnceWithoutSetUp) {
  for (const Way& way : {kUp, kDown, kPinnedUp}) {
    Context fresh(limited_to({}));
    const ShapeTrial trial(backend(), way, rectangle(4, 100'000, 64, 32));
    const Stream stream = new_stream();
    const auto release = backend().hold(stream);
    const Transfer transfer = trial.queue({.context = &fresh}, stream);
    EXPECT_TRUE(release()) << kBlocked;
    EXPECT_FALSE(transfer.wait().may_block);
    EXPECT_TRUE(trial.is_copied());
  }
}

TEST_P(Async, CPreparesTheSharedContext) {
  EXPECT_EQ(xferplan_prepare(1000), XFERPLAN_ERROR_NO_DEVICE);
  ASSERT_EQ(xferplan_prepare(-1), XFERPLAN_OK);
  EXPECT_GE(Context::shared().pinned_bytes(), 60 * kMiB);
  EXPECT_EQ(xferplan_prepare(0), XFERPLAN_OK);
}

}  // namespace
}  // namespace xferplan::test
