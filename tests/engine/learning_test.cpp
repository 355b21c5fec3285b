// The fake's clock stands still, except where a test slows it down. So each test is a machine of its own.

#include <gmock/gmock.h>

#include <algorithm>

#include "tests/contract/async_contract.hpp"
#include "tests/contract/shape_trial.hpp"
#include "tests/contract/test_file.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)
using Microseconds = std::chrono::microseconds;

/// What an upload of 1 MiB takes by each route.
struct Times {
  [[nodiscard]] Microseconds by(Route route) const {
    const Microseconds own = route == Route::staged ? staged : polled;
    return route == Route::direct ? direct : own;
  }
  [[nodiscard]] Microseconds best() const { return std::min({direct, staged, polled}); }

  Microseconds direct;
  Microseconds staged;
  Microseconds polled;
};

constexpr Times kQuietServer{160us, 58us, 45us};

/// A context with no profile of its own. With one thread, no plan depends on whether workers are awake.
class Learning : public testing::Test {
 protected:
  Learning() { context_.prepare(); }

  struct Outcome {
    double against_best = 0;  ///< The mean time.
    std::size_t changes = 0;  ///< Of the route, from one copy to the next.
  };

  Route copy_once(const Times& times) {
    for (const Route route : {Route::direct, Route::staged, Route::polled}) {
      fake_->slow_down(route, times.by(route));
    }
    return upload_.copy({.context = &context_, .reuse = 2}).route;
  }

  Outcome copy(std::size_t count, const Times& times) {
    Outcome outcome;
    std::optional<Route> last;
    for (std::size_t index = 0; index < count; ++index) {
      const Route route = copy_once(times);
      outcome.against_best += 1.0 * times.by(route) / times.best() / static_cast<double>(count);
      outcome.changes += last.value_or(route) != route ? 1U : 0U;
      last = route;
    }
    return outcome;
  }

  /// Trials are 2% of the copies at most, and each changes the route twice.
  void expect_settled_after(std::size_t copies, const Times& times) {
    copy(copies, times);
    const Outcome outcome = copy(200, times);
    EXPECT_LE(outcome.against_best, 1.1);
    EXPECT_LE(outcome.changes, 14U);
  }

  FakeBackend fake_;
  Context context_{{.profile = Profile::embedded(), .limits = {.max_threads = 1}}};
  Trial upload_{fake_, Direction::up, kMiB};
};

TEST_F(Learning, ADesktopWhoseCudaMemcpyFillsItsLinkKeepsToThat) {
  expect_settled_after(150, {90us, 130us, 115us});
}

TEST_F(Learning, ASmallVirtualMachineWhereKernelsStartSlowlyStages) {
  expect_settled_after(150, {260us, 120us, 170us});
}

TEST_F(Learning, AHostWithSlowMemoryStillLeavesCudasCall) {
  expect_settled_after(150, {700us, 520us, 420us});
}

TEST_F(Learning, AHostWhoseLoadComesAndGoesFollowsIt) {
  for (int round = 0; round < 2; ++round) {
    expect_settled_after(round == 0 ? 100 : 600, kQuietServer);
    expect_settled_after(30, {200us, 500us, 500us});
  }
}

TEST_F(Learning, TrialsOfFarSlowerRoutesCostTwoPercent) {
  constexpr Times kLoaded{200us, 3000us, 3000us};
  copy(30, kLoaded);
  EXPECT_LE(copy(4000, kLoaded).against_best, 1.025);
}

TEST_F(Learning, ARareStallIsForgivenButFrequentOnesAreNot) {
  constexpr Times kStall{160us, 4000us, 4000us};
  copy(200, kQuietServer);
  copy_once({160us, 1s, 1s});
  EXPECT_LE(copy(50, kQuietServer).against_best, 1.5) << "CUDA's call takes 3.6 times the best";

  std::size_t stalls = 0;
  for (int index = 0; index < 2000; ++index) {
    const bool stalls_now = index % 10 == 0;
    const Route route = copy_once(stalls_now ? kStall : kQuietServer);
    stalls += stalls_now && route != Route::direct ? 1U : 0U;
  }
  EXPECT_LE(stalls, 12U) << "of 200";
}

class BackingOff : public testing::Test {
 protected:
  BackingOff() { context_.prepare(); }

  FakeBackend fake_;
  Context context_{{.profile = known_profile(), .limits = {.max_threads = 1}}};
  const Options options_{.context = &context_};
};

TEST_F(BackingOff, SlowStagingGivesWayToCudasCallAndComesBack) {
  const Trial trial(fake_, Direction::up, 8 * kMiB);
  fake_->slow_down(Route::staged, 3ms);
  fake_->slow_down(Route::direct, 1700us);
  Plan plan;
  for (int copy = 0; copy < 3; ++copy) {
    plan = trial.run(options_);
  }
  EXPECT_EQ(plan.route, Route::direct);
  EXPECT_EQ(plan.fallback, Fallback::backed_off);
  EXPECT_THAT(to_string(plan), testing::HasSubstr("backed-off"));
  EXPECT_EQ(Trial(fake_, Direction::down, 8 * kMiB).run(options_).route, Route::staged);
  EXPECT_EQ(Trial(fake_, Direction::up, 40 * kMiB).run(options_).route, Route::staged);
  EXPECT_EQ(trial.run({.context = &context_, .plan = staged()}).route, Route::staged);

  fake_->slow_down(Route::staged, 900us);
  for (int copy = 0; copy < 90; ++copy) {
    plan = trial.copy(options_);
  }
  EXPECT_EQ(plan.route, Route::staged);
  EXPECT_EQ(plan.fallback, Fallback::none);
}

TEST_F(BackingOff, PlansReportTheCorrectedTimeAndThePlannerDoesNot) {
  const Trial trial(fake_, Direction::down, 8 * kMiB);
  const double profiles = context_.planner().plan({8 * kMiB, Direction::down}).predicted_seconds;
  fake_->slow_down(Route::staged, 1200us);
  ASSERT_LT(profiles, 1e-3);
  trial.run(options_);
  trial.run(options_);
  EXPECT_NEAR(trial.run(options_).predicted_seconds, 1.2e-3, 0.05e-3);
  EXPECT_EQ(context_.planner().plan({8 * kMiB, Direction::down}).predicted_seconds, profiles);
}

TEST_F(BackingOff, TheReadingOfACachedFileTeachesToo) {
  const TestFile file(8 * kMiB);
  const Buffer device(fake_, Kind::device, file.initial().size());
  fake_->slow_down(Route::staged, 500ms);
  const auto read = [&] {
    return copy_from_file(device.data(), file.path(), 0, device.size(), {}, options_);
  };
  const Plan first = read();
  EXPECT_GT(read().predicted_seconds, 10 * first.predicted_seconds);
  EXPECT_TRUE(device.holds(file.initial()));
}

TEST_F(BackingOff, TheStreamsEarlierWorkDoesNotCount) {
  const Trial trial(fake_, Direction::up, 4 * kMiB);
  fake_->slow_down(Call::synchronize, 1s);
  for (int copy = 0; copy < 4; ++copy) {
    EXPECT_EQ(trial.run(options_).route, Route::staged);
  }
}

TEST_F(BackingOff, AFullGpuLeavesEveryShapeToTheCopyEnginesForAWhile) {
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

  fake_->slow_down(Call::queue_kernel, 0s);
  fake_->slow_down(Route::staged, 60s);
  Trial(fake_, Direction::down, 8 * kMiB).run(options_);
  EXPECT_EQ(other.run(options_).route, Route::kernel);
}

TEST_F(BackingOff, AGpuThatIsFullNowAndThenIsSeldomWaitedFor) {
  const ShapeTrial trial(fake_, kPinnedUp, rectangle(4, 5000, 64, 64));
  fake_->slow_down(Route::kernel, 20us);
  fake_->slow_down(Route::staged, 90us);
  std::size_t waits = 0;
  for (int copy = 0; copy < 1000; ++copy) {
    const bool is_full = copy % 20 == 0;
    fake_->slow_down(Call::queue_kernel, is_full ? 10ms : 0ms);
    const std::size_t launches = fake_->calls(Call::queue_kernel);
    trial.copy(options_);
    waits += is_full && fake_->calls(Call::queue_kernel) > launches ? 1U : 0U;
  }
  EXPECT_THAT(waits, testing::AllOf(testing::Ge(1U), testing::Le(3U))) << "of 50";
}

TEST_F(BackingOff, AsynchronousCopiesTeachAndObey) {
  const Trial trial(fake_, Direction::up, kMiB);
  const auto stream = fake_.create_stream(false);
  const auto route = [&] {
    const Transfer transfer = queue(trial, options_, stream.get());
    fake_.synchronize(stream.get());
    return transfer.wait().route;
  };
  ASSERT_EQ(route(), Route::staged);
  fake_->slow_down_transfers(5ms);
  std::size_t staged_copies = 0;
  for (int copy = 0; copy < 40; ++copy) {
    staged_copies += route() == Route::staged ? 1U : 0U;
  }
  EXPECT_LT(staged_copies, 20U);
  EXPECT_TRUE(has_arrived(trial));
}

}  // namespace
}  // namespace xferplan::test
