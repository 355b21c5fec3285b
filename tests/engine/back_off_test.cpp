// The fake's clock stands still, except in the calls that a test slows down.

#include "engine/adapt/back_off.hpp"

#include <gmock/gmock.h>

#include "tests/contract/shape_trial.hpp"
#include "tests/contract/test_file.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Advice = detail::BackOff::Advice;

class BackOffRule : public testing::Test {
 protected:
  /// A letter for each copy: the plan ran and took `ratio`, it rested, or it rested and CUDA's call was
  /// timed.
  std::string copies(std::size_t count, double ratio, double direct_ratio = 1) {
    std::string letters;
    while (letters.size() < count) {
      const Advice advice = back_off_.advise(now_);
      if (advice == Advice::go) {
        back_off_.note_plan(ratio, predicted_ratio_, now_);
      } else if (advice == Advice::rest_and_time) {
        back_off_.note_direct(direct_ratio);
      }
      letters += std::string_view("p.t").at(static_cast<std::size_t>(advice));
    }
    return letters;
  }

  detail::BackOff back_off_;
  detail::Clock::time_point now_;
  double predicted_ratio_ = 0.8;
};

TEST_F(BackOffRule, APlanThatWinsNeverRests) { EXPECT_EQ(copies(5000, 0.99), std::string(5000, 'p')); }

TEST_F(BackOffRule, TheThirdCopyBacksOffAndEachRestIsLonger) {
  EXPECT_EQ(copies(27, 1.2), "ppttt.ppttt.............ppt");
}

TEST_F(BackOffRule, TriesGoOnButGrowRare) {
  copies(2000, 1.2);
  const std::string later = copies(10'260, 1.2);
  EXPECT_EQ(std::ranges::count(later, 'p'), 20);
}

TEST_F(BackOffRule, OneStallIsForgivenButNotFrequentOnes) {
  for (const char* expected : {"ppp", "ppp", "ttt"}) {
    ASSERT_EQ(copies(1, 8), "p");
    EXPECT_EQ(copies(3, 0.3), expected);
  }
}

TEST_F(BackOffRule, ARestEndsAtOnceIfCudasCallIsSlowerStill) { EXPECT_EQ(copies(9, 2, 3), "pptttpppp"); }

TEST_F(BackOffRule, AStallOfCudasCallIsNotBelievedForLong) {
  EXPECT_EQ(copies(5, 2, 50), "ppttt");
  EXPECT_THAT(copies(72, 2), testing::HasSubstr("ttt."));
}

TEST_F(BackOffRule, ATryThatStallsIsNotRepeatedSoon) {
  EXPECT_EQ(copies(5, 50), "pttt.");
  EXPECT_EQ(copies(1025, 50), "pttt" + std::string(1021, '.'));
}

TEST_F(BackOffRule, APlanFarSlowerThanPredictedIsComparedWithCudasCall) {
  predicted_ratio_ = 0.4;
  EXPECT_EQ(copies(8, 0.9, 1), "pptttppp");
}

TEST_F(BackOffRule, ALongRestEndsWithTime) {
  copies(400, 1.2);
  ASSERT_EQ(copies(3, 0.3), "...");
  now_ += 11s;
  EXPECT_EQ(copies(3, 0.3), "ppp");
}

TEST_F(BackOffRule, AfterARecoveryRestsStartShortAgain) {
  copies(100, 1.2);
  copies(400, 0.3);
  EXPECT_EQ(copies(7, 1.2), "ppttt.p");
}

class BackingOff : public testing::Test {
 protected:
  BackingOff() { context_.prepare(); }

  FakeBackend fake_;
  // With one thread, no plan depends on whether workers are awake.
  Context context_{{.profile = known_profile(), .limits = {.max_threads = 1}}};
  const Options options_{.context = &context_};
};

TEST_F(BackingOff, SlowStagingGivesWayToCudasCallAndComesBack) {
  const Trial trial(fake_, Direction::up, 8 * kMiB);
  fake_->slow_down(Call::queue_copy, 500us);
  fake_->slow_down(Call::copy, 100us);
  std::optional<Plan> plan;
  for (int copy = 0; copy < 3; ++copy) {
    plan = trial.run(options_);
  }
  EXPECT_EQ(plan->route, Route::direct);
  EXPECT_EQ(plan->fallback, Fallback::backed_off);
  EXPECT_THAT(to_string(*plan), testing::HasSubstr("backed-off"));
  EXPECT_EQ(Trial(fake_, Direction::down, 8 * kMiB).run(options_).route, Route::staged);
  EXPECT_EQ(trial.run({.context = &context_, .plan = staged()}).route, Route::staged);

  fake_->slow_down(Call::queue_copy, 0us);
  for (int copy = 0; copy < 8; ++copy) {
    plan = trial.run(options_);
  }
  EXPECT_EQ(plan->route, Route::staged);
  EXPECT_EQ(plan->fallback, Fallback::none);
}

TEST_F(BackingOff, SoDoesTheReadingOfACachedFile) {
  const TestFile file(8 * kMiB);
  const Buffer device(fake_, Kind::device, file.initial().size());
  fake_->slow_down(Call::queue_flags, 50ms);
  const auto read = [&] {
    return copy_from_file(device.data(), file.path(), 0, device.size(), {}, options_);
  };
  EXPECT_EQ(read().route, Route::staged);
  EXPECT_EQ(read().fallback, Fallback::backed_off);
  EXPECT_TRUE(device.holds(file.initial()));
}

// On a clock that stands still, every source seems to be in the core's own cache.
TEST_F(BackingOff, ASmallHotSourceIsLeftToCuda) {
  const Options examined{.context = &context_, .reuse = 2};
  ASSERT_EQ(context_.planner().plan({384 * kKiB}).route, Route::staged);
  EXPECT_EQ(Trial(fake_, Direction::up, 384 * kKiB).run(examined).route, Route::direct);
  EXPECT_EQ(Trial(fake_, Direction::down, 384 * kKiB).run(examined).route, Route::staged);
  EXPECT_EQ(Trial(fake_, Direction::up, 385 * kKiB).run(examined).route, Route::staged);
}

TEST_F(BackingOff, TheStreamsEarlierWorkDoesNotCount) {
  const Trial trial(fake_, Direction::up, 4 * kMiB);
  fake_->slow_down(Call::synchronize, 1s);
  for (int copy = 0; copy < 4; ++copy) {
    EXPECT_EQ(trial.run(options_).route, Route::staged);
  }
}

TEST_F(BackingOff, AFullGpuLeavesEveryShapeToTheCopyEngines) {
  const ShapeTrial trial(fake_, kPinnedUp, rectangle(4, 50'000, 64, 64));
  const ShapeTrial other(fake_, kOnDevice, rectangle(2, 100'000, 8, 8));
  ASSERT_EQ(other.run(options_).route, Route::kernel);
  fake_->slow_down(Call::queue_kernel, 1s);
  ASSERT_EQ(trial.run(options_).fallback, Fallback::none);

  const std::size_t launches = fake_->calls(Call::queue_kernel);
  EXPECT_EQ(trial.run(options_).fallback, Fallback::backed_off);
  EXPECT_EQ(other.run(options_).fallback, Fallback::backed_off);
  EXPECT_EQ(trial.run(options_, {}, true).fallback, Fallback::backed_off);
  EXPECT_EQ(fake_->calls(Call::queue_kernel), launches);
}

}  // namespace
}  // namespace xferplan::test
