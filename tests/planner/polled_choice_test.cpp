// When the planner polls, on the round numbers of polling_profile_data().

#include <gmock/gmock.h>

#include <xferplan/planner.hpp>

#include "planner/routes/polled.hpp"
#include "planner/select/model.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::detail {
namespace {

Planner polling_planner(const Limits& limits = {}) {
  return Planner(test::profile_of(test::polling_profile_data()), limits);
}

TEST(PolledChoice, TakesItsTimeFromTheBestConfigurationsCurve) {
  const Plan plan = polling_planner().plan({4'800'000});
  EXPECT_EQ(plan.route, Route::polled);
  EXPECT_EQ(plan.threads, 8U);
  EXPECT_NEAR(plan.predicted_seconds, 115e-6, 1e-9);
  EXPECT_GE(plan.chunk_bytes * plan.slots, plan.bytes);
}

TEST(PolledChoice, LeavesALargeCopyToAFasterCopyEngine) {
  ProfileData data = test::polling_profile_data();
  for (auto& [key, curve] : data.curves) {
    curve.segments.front().seconds_per_byte *= key.path == Path::polled ? 1.1 : 1;
  }
  const Planner planner(test::profile_of(data));
  EXPECT_EQ(planner.plan({256 * kKiB}).route, Route::polled);
  EXPECT_EQ(planner.plan({64 * kMiB}).route, Route::staged);
}

TEST(PolledChoice, IsRuledOutWhereItCannotRun) {
  const Planner planner = polling_planner();
  EXPECT_EQ(planner.plan({.bytes = kMiB, .copy_engines_only = true}).route, Route::staged);
  EXPECT_EQ(polling_planner({.max_pinned_bytes = 2 * kMiB}).plan({16 * kMiB}).route, Route::staged);
  EXPECT_EQ(Planner(test::known_profile()).plan({kMiB}).route, Route::staged);
  EXPECT_EQ(planner.plan({128 * kMiB}).route, Route::polled);
  EXPECT_EQ(planner.plan({128 * kMiB + 1}).route, Route::staged);
  Task queued(Request{kMiB});
  queued.asynchronous = true;
  EXPECT_EQ(planner.model().plan(queued).route, Route::staged);
  Task unprepared(Request{kMiB});
  unprepared.may_poll = false;
  EXPECT_EQ(planner.model().plan(unprepared).route, Route::staged);
}

TEST(PolledChoice, MemoryThatFaultsIsPolledOnlyByCurvesOfItsOwn) {
  ProfileData data = test::polling_profile_data();
  const Request mapped{.bytes = 4 * kMiB, .memory = Memory::file_mapped};
  EXPECT_EQ(Planner(test::profile_of(data)).plan(mapped).route, Route::staged);
  CurveKey key{Path::polled, Direction::up, Memory::pageable, Store::streaming, 4};
  const Curve curve = data.curves.at(key);
  key.memory = Memory::file_mapped;
  key.threads = 8;
  data.curves[key] = curve;
  data.curves[key].segments.front().seconds_per_byte /= 1.2;
  const Plan plan = Planner(test::profile_of(data)).plan(mapped);
  EXPECT_EQ(plan.route, Route::polled);
  EXPECT_DOUBLE_EQ(plan.predicted_seconds, data.curves[key].seconds(mapped.bytes));
}

TEST(PolledChoice, APauseCostsEachRouteItsOwnCurve) {
  const Planner planner = polling_planner();
  const Plan warm = polling_planner({.max_threads = 4}).plan({4'800'000});
  const Plan cold = planner.plan({.bytes = warm.bytes, .after_idle = true});
  EXPECT_EQ(cold.route, Route::polled);
  EXPECT_EQ(cold.store, Store::streaming);
  EXPECT_NEAR(cold.predicted_seconds - warm.predicted_seconds, 80e-6, 1e-9);
  EXPECT_NEAR(cold.baseline_seconds - warm.baseline_seconds, 20e-6, 1e-9);
  // 10 + 20 + 52 us by CUDA's call, and 15 + 80 + 5 us polled. One thread does not escape the cold caches.
  EXPECT_EQ(planner.plan({.bytes = 256 * kKiB, .after_idle = true}).route, Route::direct);
}

TEST(PolledChoice, AfterAPauseAThreadThatAddsLittleStaysAsleep) {
  // 8 threads reach 48 GB/s, and 4 reach 40.
  ProfileData data = test::polling_profile_data();
  const Request frame{.bytes = 2 * kMiB, .after_idle = true};
  EXPECT_EQ(Planner(test::profile_of(data)).plan(frame).threads, 4U);
  data.constants.woken_thread_price = 0;
  EXPECT_EQ(Planner(test::profile_of(data)).plan(frame).threads, 8U);
}

TEST(PolledChoice, AShapeOfOneSliceIsChargedForUsingOneBlock) {
  const auto polled_seconds = [](double blocks_to_fill_link) {
    ProfileData data = test::polling_profile_data();
    data.constants.blocks_to_fill_link = blocks_to_fill_link;
    const Task rows(Request{.bytes = 16'000, .shape = {4, 64, 64}});
    const Plan plan = polled_plan(rows, rows.bytes, 1, Store::streaming);
    return Planner(test::profile_of(data)).model().adopt(rows, plan).predicted_seconds;
  };
  EXPECT_GT(polled_seconds(16), polled_seconds(1) + 10e-6);
}

}  // namespace
}  // namespace xferplan::detail
