#include <cmath>
#include <xferplan/pipeline.hpp>

#include "planner/pipeline/pipeline_model.hpp"
#include "tests/planner/errors.hpp"
#include "tests/planner/round_profile.hpp"

namespace xferplan::test {
namespace {

using detail::kGiB;
using detail::kKiB;
using detail::kMiB;

/// On a link of 50 GB/s, with as many bytes down as up.
PipelineRequest round_trip(double compute_gb_per_s, std::size_t total = 4 * kGiB) {
  return {
      .total_bytes = total, .result_bytes_per_record = 1, .compute_bytes_per_second = compute_gb_per_s * 1e9};
}

PipelinePlan planned(const PipelineRequest& request, const Limits& limits = {}) {
  return plan_pipeline(Planner(profile_of(RoundMachine().data()), limits), request);
}

double gain(const PipelinePlan& plan) { return plan.serial_seconds / plan.predicted_seconds; }

TEST(PipelinePlan, ThreeEqualStagesGainNearlyThreeTimes) {
  const PipelinePlan plan = planned(round_trip(50));
  EXPECT_EQ(plan.settings.chunk_bytes, 4 * kMiB);
  EXPECT_EQ(plan.settings.streams, 4U);
  EXPECT_NEAR(plan.serial_seconds, 3 * 4.0 * kGiB / 50e9, 1e-4);
  EXPECT_NEAR(plan.upload_seconds, 10e-6 + 4 * kMiB / 50e9, 1e-9);
  EXPECT_THAT(gain(plan), testing::AllOf(testing::Gt(2.6), testing::Lt(3)));
}

TEST(PipelinePlan, ALinkThatIsSlowerBothWaysBoundsTheGain) {
  detail::ProfileData data = RoundMachine().data();
  data.curves[{.path = detail::Path::both_ways}] = line(10, 25);
  const Planner planner(profile_of(data));
  EXPECT_NEAR(gain(plan_pipeline(planner, round_trip(50))), 1.5, 0.05);
  EXPECT_NEAR(gain(plan_pipeline(planner, {.total_bytes = 4 * kGiB, .compute_bytes_per_second = 50e9})), 1.95,
              0.05);
}

TEST(PipelinePlan, AHeavyKernelNeedsTwoStreamsAndHidesTheCopies) {
  const PipelinePlan plan = planned(round_trip(5));
  EXPECT_EQ(plan.settings.streams, 2U);
  EXPECT_NEAR(plan.period_seconds, static_cast<double>(plan.settings.chunk_bytes) / 5e9, 1e-9);
  EXPECT_NEAR(gain(plan), 1.2, 0.02);
  PipelineRequest in_order = round_trip(5);
  in_order.in_order = true;
  EXPECT_NEAR(planned(in_order).period_seconds - plan.period_seconds, 10e-6, 1e-9) << "each start shows";
}

TEST(PipelinePlan, LittleDataGetsSmallerChunks) {
  EXPECT_LT(planned(round_trip(50, 32 * kMiB)).settings.chunk_bytes, 4 * kMiB);
  const PipelineSettings tiny = planned(round_trip(50, 100)).settings;
  EXPECT_EQ(tiny.chunk_bytes, 64 * kKiB);
  EXPECT_EQ(tiny.streams, 1U);
  EXPECT_DOUBLE_EQ(gain(planned(round_trip(50, 100))), 1) << "one chunk overlaps with nothing";
}

TEST(PipelinePlan, AnUnknownTotalHasAPeriodButNoTime) {
  const PipelinePlan plan = planned({});
  EXPECT_EQ(plan.predicted_seconds, 0);
  EXPECT_GT(plan.period_seconds, 0);
  EXPECT_GT(plan.settings.depth, plan.settings.streams);
}

void expect_sound(const PipelineRequest& request, std::size_t pinned) {
  const PipelinePlan plan = planned(request, {.max_pinned_bytes = pinned});
  const auto [chunk, depth, streams] = plan.settings;
  SCOPED_TRACE(to_string(plan));
  const std::size_t slot = detail::slot_bytes(request, chunk);
  EXPECT_TRUE(chunk > 0 && chunk % request.record_bytes == 0 && slot <= 4 * kMiB);
  EXPECT_TRUE(streams >= 1 && streams <= 4 && streams <= depth && depth <= 32);
  EXPECT_LE(depth * slot, plan.fallback == Fallback::none ? pinned / 2 : 32 * kMiB);
  EXPECT_TRUE(std::isfinite(plan.predicted_seconds) && plan.predicted_seconds > 0);
}

TEST(PipelinePlan, EveryPlanKeepsToRecordsAndLimits) {
  for (const std::size_t record : {std::size_t{1}, std::size_t{1000}, 3 * kMiB}) {
    for (const std::size_t result : {std::size_t{0}, std::size_t{7}, 3 * kMiB}) {
      for (const std::size_t pinned : {std::size_t{0}, 200 * kKiB, 7 * kMiB, 64 * kMiB}) {
        for (const PipelineSettings given : {PipelineSettings{}, {1, 1, 9}, {kGiB, 99, 99}}) {
          for (const std::size_t total : {std::size_t{1}, detail::kMaxRequestBytes}) {
            expect_sound({total, record, result, 100, 1e9, false, given}, pinned);
          }
        }
      }
    }
  }
}

TEST(PipelinePlan, PlanningAgainAsksForNoMoreThanIsHeld) {
  const Planner planner(profile_of(RoundMachine().data()));
  const PipelineSettings again =
      detail::PipelineModel(planner.model(), round_trip(50)).choose_within({kMiB, 3, 2});
  EXPECT_EQ(std::tie(again.chunk_bytes, again.depth, again.streams), std::tuple(kMiB, 3U, 2U));
}

TEST(PipelinePlan, RefusesWhatCannotBeRight) {
  const auto planning = [](const PipelineRequest& request) { return [=] { planned(request); }; };
  const auto invalid = [](const char* text) { return fails_with(ErrorCode::invalid_argument, text); };
  EXPECT_THAT(planning({.record_bytes = 0}), invalid("from 1 B to 4 MiB"));
  EXPECT_THAT(planning({.record_bytes = 4 * kMiB + 1}), invalid("from 1 B to 4 MiB"));
  EXPECT_THAT(planning({.result_bytes_per_record = ~std::size_t{0}, .result_bytes_per_chunk = 2}),
              invalid("do not fit"));
  for (const double rate : {0.0, -1.0, std::nan(""), HUGE_VAL}) {
    EXPECT_THAT(planning({.compute_bytes_per_second = rate}), invalid("finite rate"));
  }
  EXPECT_THAT(planning({.total_bytes = ~std::size_t{0}}), fails_with(ErrorCode::out_of_range, "256 TiB"));
}

}  // namespace
}  // namespace xferplan::test
