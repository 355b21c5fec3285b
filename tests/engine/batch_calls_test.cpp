// How many of CUDA's calls the direct route makes for a batch.

#include <list>

#include "tests/contract/shape_trial.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

struct Pieces {
  Way way;
  std::size_t count;
  std::size_t bytes;
};

class BatchCalls : public testing::Test {
 protected:
  /// Copies the groups as one batch, and checks the bytes.
  std::size_t calls_for(std::initializer_list<Pieces> groups) {
    std::list<Buffer> buffers;
    std::vector<std::pair<const Buffer*, Bytes>> expected;
    std::vector<Copy> copies;
    for (const auto& [way, count, bytes] : groups) {
      const std::size_t pitch = bytes + 64;  // So that none merge.
      const Buffer& dst = buffers.emplace_back(fake_, way.dst, count * pitch);
      const Buffer& src = buffers.emplace_back(fake_, way.src, count * pitch);
      Bytes& image = expected.emplace_back(&dst, Bytes(dst.initial().begin(), dst.initial().end())).second;
      for (std::size_t offset = 0; offset < dst.size(); offset += pitch) {
        copies.push_back({dst.data() + offset, src.data() + offset, bytes});
        std::copy_n(&src.initial()[offset], bytes, &image[offset]);
      }
    }
    const std::size_t before = fake_->calls(Call::queue_copy);
    EXPECT_EQ(plan_and_copy_batch(copies, {}, {.context = &context_, .copy_engines_only = true}).route,
              Route::direct);
    const std::size_t calls = fake_->calls(Call::queue_copy) - before;
    for (const auto& [dst, image] : expected) {
      EXPECT_TRUE(dst->holds(image));
    }
    return calls;
  }

  FakeBackend fake_;

 private:
  /// Without a ring or kernels, the direct route is the only one.
  Context context_{{.device = 0, .profile = known_profile(), .limits = {.max_pinned_bytes = 0}}};
};

TEST_F(BatchCalls, UnpinnedUploadsShareACallOnlyWithinBothLimits) {
  EXPECT_EQ(calls_for({{kUp, 256, kKiB}}), 1U);
  EXPECT_EQ(calls_for({{kUp, 257, 1}}), 257U);
  EXPECT_EQ(calls_for({{kUp, 255, kKiB}, {kUp, 1, kKiB + 1}}), 256U);
}

TEST_F(BatchCalls, PinnedPiecesShareACallWhicheverWayTheyGo) {
  EXPECT_EQ(calls_for({{kPinnedUp, 300, 4 * kKiB}}), 1U);
  EXPECT_EQ(calls_for({{kPinnedUp, 300, 4 * kKiB}, {kPinnedDown, 300, 4 * kKiB}}), 1U);
  EXPECT_EQ(calls_for({{kPinnedDown, 4, kKiB}, {kOnDevice, 4, kKiB}, {kPinnedUp, 4, kKiB}}), 1U);
}

TEST_F(BatchCalls, UnpinnedPiecesKeepTheirRulesInAMixedBatch) {
  EXPECT_EQ(calls_for({{kPinnedUp, 300, 4 * kKiB}, {kUp, 4, kKiB}}), 2U);
  EXPECT_EQ(calls_for({{kPinnedUp, 4, kKiB}, {kUp, 257, 1}}), 1U + 257U);
  EXPECT_EQ(calls_for({{kUp, 4, kKiB}, {kDown, 5, kKiB}}), 1U + 5U);
  EXPECT_EQ(calls_for({{kDown, 5, kKiB}, {kUp, 4, kKiB}}), 1U + 5U);
}

TEST_F(BatchCalls, NoCallTakesMoreThan1024Pieces) {
  EXPECT_EQ(calls_for({{kPinnedUp, 1024, 8}}), 1U);
  EXPECT_EQ(calls_for({{kPinnedUp, 1000, 8}, {kOnDevice, 1049, 8}}), 3U);
}

TEST_F(BatchCalls, OnWsl2OnlyDeviceMemorySharesACall) {
  fake_->act_as_wsl2();
  EXPECT_EQ(calls_for({{kPinnedDown, 5, kKiB}}), 5U);
  EXPECT_EQ(calls_for({{kOnDevice, 5, kKiB}}), 1U);

  // The ring is registered memory too.
  Context staging({.profile = known_profile()});
  Random random(1);
  const ShapeTrial trial(fake_, std::array{kDown}, std::vector<std::size_t>(50, 3000), random);
  EXPECT_EQ(trial.run({.context = &staging, .plan = staged()}).route, Route::staged);
}

}  // namespace
}  // namespace xferplan::test
