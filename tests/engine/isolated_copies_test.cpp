// Which isolated copies of a few MiB are examined. The fake's clock stands still unless slowed.

#include <thread>

#include "engine/adapt/recent_copies.hpp"
#include "engine/staging/worker_pool.hpp"
#include "tests/contract/trial.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

class LoneCopies : public testing::Test {
 protected:
  /// A letter for each download: unexamined, or found to be untouched or pageable.
  std::string downloads(std::initializer_list<Kind> kinds, std::size_t bytes = kMiB) {
    std::string letters;
    for (const Kind kind : kinds) {
      const Trial trial(fake_, Direction::down, bytes, End{kind});
      std::this_thread::sleep_for(2 * detail::kLongestSpin);
      const Plan plan = trial.run({.context = &context_});
      letters += std::string_view("..pu").at((plan.examined ? 2U : 0U) +
                                             (plan.memory == Memory::untouched ? 1U : 0U));
    }
    return letters;
  }
  void let_cuda_take(detail::Clock::duration each) { fake_->slow_down(Call::copy, each); }

 private:
  FakeBackend fake_;
  Context context_{
      {.profile = Profile::load(XFERPLAN_SOURCE_DIR "/profiles/h200.toml"), .limits = {.max_threads = 1}}};
};

using enum Kind;

TEST_F(LoneCopies, AreNotLookedAtWhileTheyTakeWhatPageableOnesDo) {
  let_cuda_take(200us);
  EXPECT_EQ(downloads({pageable, pageable, pageable}), "...");
}

TEST_F(LoneCopies, AreLookedAtAfterASlowOneOfTheirSizeForAsLongAsPagesFault) {
  let_cuda_take(5ms);
  EXPECT_EQ(downloads({untouched}), ".");
  let_cuda_take(0ms);
  EXPECT_EQ(downloads({untouched}, kMiB + 13 * 4 * kKiB), ".");
  EXPECT_EQ(downloads({untouched, pageable, pageable, untouched}), "uppu");
  EXPECT_EQ(downloads({pageable, pageable, pageable, pageable, untouched}), "ppp..");
}

TEST_F(LoneCopies, StayUnderSuspicionBesideLargeOnes) {
  let_cuda_take(5ms);
  EXPECT_EQ(downloads({untouched}), ".");
  EXPECT_EQ(downloads({untouched}, 14 * kMiB), "u") << "of a size with the same slot";
  EXPECT_EQ(downloads({untouched}), "u");
}

TEST(FreshFake, KnowsNothingOfEarlierCopies) {
  const detail::Clock::time_point now = detail::Clock::now();
  for (int copy = 0; copy < 1000; ++copy) {
    detail::recent_copies.note(kMiB, now, now + 1h);
  }
  ASSERT_TRUE(detail::recent_copies.are_a_burst(now));
  const FakeBackend fake;
  EXPECT_FALSE(detail::recent_copies.are_a_burst(now));
}

TEST(LoneUploads, AreExaminedOnceCudaTakesLongerThanStagingWould) {
  // Downloads gain nothing, so no lone copy of 1 MiB is examined at first. Staging one takes about 230 us.
  detail::ProfileData data = polling_profile_data();
  data.curves.at({detail::Path::cuda, Direction::down}).segments.front().seconds_per_byte /= 2;
  FakeBackend fake;
  Context context({.profile = profile_of(data), .limits = {.max_threads = 1}});
  const Trial trial(fake, Direction::up, kMiB);
  const auto is_examined_after = [&](detail::Clock::duration cudas) {
    fake->slow_down(Call::copy, cudas);
    bool examined = false;
    for (int copy = 0; copy < 2; ++copy) {
      std::this_thread::sleep_for(2 * detail::kLongestSpin);
      examined = trial.run({.context = &context}).examined;
    }
    return examined;
  };
  EXPECT_FALSE(is_examined_after(240us));
  EXPECT_TRUE(is_examined_after(350us));
}

TEST_F(LoneCopies, TooSmallToProbeAreNeverLookedAt) {
  let_cuda_take(5ms);
  EXPECT_EQ(downloads({untouched, untouched}, kMiB - 1), "..");
}

}  // namespace
}  // namespace xferplan::test
