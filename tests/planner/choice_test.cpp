// The planner's choices on curves whose right answer can be worked out by hand.

#include <xferplan/planner.hpp>

#include "planner/select/model.hpp"
#include "tests/planner/errors.hpp"
#include "tests/planner/round_profile.hpp"

namespace xferplan::detail {
namespace {

using test::fails_with;
using test::line;
using test::profile_of;
using test::RoundMachine;
using testing::AllOf;
using testing::Contains;
using testing::Field;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;

constexpr std::size_t kGB = 1'000'000'000;

Planner planner_for(const RoundMachine& machine = {}, const Limits& limits = {}) {
  return Planner(profile_of(machine.data()), limits);
}

/// The smallest size that is staged. Fails if a larger one is not.
std::size_t crossover(const Planner& planner, Request request = {}) {
  std::size_t first = 0;
  for (request.bytes = 1; request.bytes < 16 * kGiB; request.bytes += request.bytes / 16 + 1) {
    const bool staged = planner.plan(request).route == Route::staged;
    EXPECT_TRUE(staged || first == 0) << request.bytes;
    if (staged && first == 0) first = request.bytes;
  }
  return first;
}

auto lost(Route route, const char* reason) {
  return Contains(AllOf(Field(&Candidate::plan, Field(&Plan::route, route)),
                        Field(&Candidate::reason, HasSubstr(reason))));
}

TEST(Choice, StagesALargeCopyAtNearlyTheSpeedOfTheLink) {
  for (const Direction direction : {Direction::up, Direction::down}) {
    const Explanation explained = planner_for().explain({kGB, direction});
    EXPECT_EQ(explained.plan.route, Route::staged);
    EXPECT_EQ(explained.plan.store, Store::streaming);
    EXPECT_DOUBLE_EQ(explained.plan.baseline_seconds, 10e-6 + 0.1);
    EXPECT_THAT(explained.plan.predicted_seconds, AllOf(Ge(0.020), Le(0.022)));
    EXPECT_THAT(explained.bottleneck, testing::StartsWith("the link"));
    EXPECT_THAT(explained.losers, lost(Route::direct, "scores 100 ms against 2"));
  }
}

TEST(Choice, StagesFromTheSizeThatRepaysTheFixedCost) {
  // Staging saves 1/10 - 1/50 ns a byte, so 1 ms is repaid at 12.5 MB and 10 ms at 125 MB.
  EXPECT_THAT(crossover(planner_for({.staging_us = 1e3})), AllOf(Ge(12'500'000), Le(20'000'000)));
  EXPECT_THAT(crossover(planner_for({.staging_us = 1e4})), AllOf(Ge(125'000'000), Le(200'000'000)));
}

TEST(Choice, FollowsACliffInCudasCurve) {
  ProfileData data = RoundMachine{.pageable_gb_per_s = 50}.data();
  data.curves.at({Path::cuda}).segments.push_back({100 * kMiB, 0, 1 / 5e9});
  const Planner planner(profile_of(data));
  EXPECT_EQ(planner.plan({100 * kMiB - 1}).route, Route::direct);
  EXPECT_EQ(planner.plan({100 * kMiB}).route, Route::staged);
}

TEST(Choice, LeavesToCudaWhatCudaDoesBest) {
  const Planner planner = planner_for();
  const auto expect_direct = [&](const Request& request, double seconds, const char* bottleneck) {
    const Explanation explained = planner.explain(request);
    EXPECT_EQ(explained.plan.route, Route::direct);
    EXPECT_DOUBLE_EQ(explained.plan.predicted_seconds, seconds);
    EXPECT_THAT(explained.bottleneck, HasSubstr(bottleneck));
  };
  expect_direct({100}, 10.01e-6, "latency");
  expect_direct({kGB, Direction::down, Memory::pinned}, 10e-6 + 0.02, "the link");
  expect_direct({kGB, Direction::device}, 5e-6 + 1e-3, "GPU's memory");
  expect_direct({kGB, Direction::host}, 0, "does not cover");
  expect_direct({kGB, Direction::up, Memory::managed}, 0, "does not cover");
}

TEST(Choice, RefusesAGainWithinTheError) {
  // Staging gives about 48 GB/s against CUDA's 35.
  EXPECT_EQ(planner_for({.pageable_gb_per_s = 35}).plan({kGB}).route, Route::staged);
  const Explanation unsure = planner_for({.pageable_gb_per_s = 35, .error = 0.4}).explain({kGB});
  EXPECT_EQ(unsure.plan.route, Route::direct);
  EXPECT_THAT(unsure.losers, lost(Route::staged, "within the model's error"));
}

TEST(Choice, TakesJustTheThreadsThatFillTheLink) {
  EXPECT_EQ(planner_for({.thread_gb_per_s = 8}).plan({kGB}).threads, 8);
  EXPECT_EQ(planner_for({.thread_gb_per_s = 16}).plan({kGB}).threads, 4);
  EXPECT_EQ(planner_for({.thread_gb_per_s = 80}).plan({kGB}).threads, 1);
}

TEST(Choice, ANearTieGoesToFewerThreads) {
  // Four threads give 32 GB/s, and more give what the memory allows.
  const auto threads_with = [](double memory_gb_per_s) {
    ProfileData data = RoundMachine{.memory_gb_per_s = memory_gb_per_s}.data();
    data.curves.erase({Path::submit});
    return Planner(profile_of(data)).plan({kGB}).threads;
  };
  EXPECT_EQ(threads_with(32.05), 4);
  EXPECT_EQ(threads_with(40), 8);
}

TEST(Choice, WithFewThreadsIsBoundByTheHostOrGivesUp) {
  const Explanation three = planner_for({}, {.max_threads = 3}).explain({kGB});
  EXPECT_EQ(three.plan.threads, 2);
  EXPECT_NEAR(three.plan.predicted_seconds, 1.0 / 16, 0.002);
  EXPECT_THAT(three.bottleneck, testing::StartsWith("the host copy"));
  EXPECT_EQ(planner_for({}, {.max_threads = 1}).plan({kGB}).route, Route::direct);
  EXPECT_THAT([] { return planner_for({}, {.max_threads = 0}); },
              fails_with(ErrorCode::invalid_argument, "use 1"));
}

TEST(Choice, SpendsMoreThreadsOnPageFaults) {
  const Explanation explained = planner_for().explain({kGB, Direction::down, Memory::untouched});
  EXPECT_EQ(explained.plan.threads, 16);
  EXPECT_DOUBLE_EQ(explained.plan.baseline_seconds, 10e-6 + 0.5);
  EXPECT_THAT(explained.bottleneck, testing::StartsWith("page faults"));
}

TEST(Choice, PlansUnmeasuredMemoryAsPageable) {
  const Planner planner = planner_for();
  EXPECT_EQ(planner.plan({kGB, Direction::up, Memory::file_mapped}).predicted_seconds,
            planner.plan({kGB}).predicted_seconds);
}

TEST(Choice, UsesASecondStreamUnlessItHurts) {
  ProfileData data = RoundMachine{}.data();
  data.curves[{.path = Path::chunk, .streams = 2}] = line(2, 40);
  EXPECT_EQ(Planner(profile_of(data)).plan({kGB}).streams, 1);
  data.curves[{Path::chunk}] = line(40, 50);
  EXPECT_EQ(Planner(profile_of(data)).plan({kGB}).streams, 2);
}

TEST(Choice, MoreChunksDoNotHideTheHostsLatency) {
  ProfileData data = RoundMachine{}.data();
  for (auto& [key, curve] : data.curves) {
    if (key.path == Path::host) {
      curve = line(50, 0);
    }
  }
  const Costs costs(data, {.threads = 16});
  const LinkCosts& link = costs.link(Direction::up);
  const auto pipeline_seconds = [&](unsigned chunks) {
    return staged_cost(link, link.pageable().host_configs.back(), kMiB, {kMiB / chunks, chunks})
        .pipeline_seconds;
  };
  EXPECT_GT(pipeline_seconds(2), pipeline_seconds(1));
}

TEST(Choice, AvoidsAHostConfigWhoseCliffLiesWithinTheClassOfSizes) {
  ProfileData data = RoundMachine{.thread_gb_per_s = 12}.data();
  ASSERT_EQ(Planner(profile_of(data)).plan({21 * kMiB}).threads, 8);
  data.curves[{Path::staging, Direction::up, Memory::pageable, Store::streaming, 8}].segments = {
      {0, 0, 1 / 25e9}, {23 * kMiB, 110e-6, 1 / 50e9}};
  EXPECT_EQ(Planner(profile_of(data)).plan({21 * kMiB}).threads, 16);
}

TEST(Choice, PrefersAHostConfigWithTimeToSpare) {
  EXPECT_EQ(planner_for({.thread_gb_per_s = 6.3}).plan({kGB}).threads, 16);
}

TEST(Choice, AfterIdlenessPaysForWakingTheWorkers) {
  const Planner planner = planner_for({.wake_us = 1000});
  EXPECT_NEAR(planner.plan({.bytes = kGB, .after_idle = true}).predicted_seconds,
              planner.plan({kGB}).predicted_seconds + 1e-3, 1e-9);
  EXPECT_LT(crossover(planner), 12'500'000);
  EXPECT_GT(crossover(planner, {.after_idle = true}), 12'500'000);
}

TEST(Choice, AfterIdlenessTheCallerMayDoBetterAlone) {
  const Planner planner = planner_for({.thread_gb_per_s = 25, .wake_us = 5000});
  EXPECT_GT(planner.plan({32 * kMiB}).threads, 1);
  const Plan plan = planner.plan({.bytes = 32 * kMiB, .after_idle = true});
  EXPECT_EQ(plan.route, Route::staged);
  EXPECT_EQ(plan.threads, 1);
}

TEST(Choice, RegistersOnlyWhenAllowedAndFaster) {
  const Planner planner = planner_for({.pin_gb_per_s = 100}, {.max_threads = 2});
  const Plan allowed = planner.plan({.bytes = kGB, .allow_register = true});
  EXPECT_EQ(allowed.route, Route::registered);
  EXPECT_DOUBLE_EQ(allowed.predicted_seconds, 0.01 + 10e-6 + 0.02);
  EXPECT_EQ(planner.plan({kGB}).route, Route::staged);
  EXPECT_THAT(planner.explain({kGB}).losers, lost(Route::registered, "allows it"));
  EXPECT_EQ(planner_for().plan({.bytes = kGB, .allow_register = true}).route, Route::staged);
}

TEST(Choice, FillsANewFileWithFewThreads) {
  Task task(Request{kGB, Direction::down, Memory::untouched});
  EXPECT_EQ(planner_for().model().plan(task).threads, 16U);
  task.fills_new_file = true;
  const Plan plan = planner_for().model().plan(task);
  EXPECT_EQ(plan.route, Route::staged);
  EXPECT_EQ(plan.threads, 2U);
}

TEST(Choice, FollowsTheCorrectedCosts) {
  const Planner planner = planner_for();
  Task task(Request{kGB});
  const Plan profiles = planner.model().plan(task);
  task.corrections.follow(Route::staged, 2);
  EXPECT_DOUBLE_EQ(planner.model().plan(task).predicted_seconds, 2 * profiles.predicted_seconds);

  task.corrections.follow(Route::direct, 0.25);
  const Plan corrected = planner.model().plan(task);
  EXPECT_EQ(corrected.route, Route::direct);
  EXPECT_EQ(corrected.fallback, Fallback::backed_off);
  EXPECT_DOUBLE_EQ(corrected.baseline_seconds, profiles.baseline_seconds / 4);
}

TEST(PinAdvice, PaysFromTheCopyThatRepaysIt) {
  // Pinning takes 500 ms, and each copy saves 100 - 20 ms: 6.25 copies.
  const Planner planner = planner_for({}, {.max_threads = 1});
  EXPECT_EQ(planner.plan({kGB}).pin_pays_from_copy, 7);
  EXPECT_FALSE(planner.plan({.bytes = kGB, .reuse = 6}).pin_pays);
  EXPECT_TRUE(planner.plan({.bytes = kGB, .reuse = 7}).pin_pays);
  EXPECT_EQ(planner_for({.pin_gb_per_s = 20}, {.max_threads = 1}).plan({kGB}).pin_pays_from_copy, 1);
}

TEST(PinAdvice, IsMeasuredAgainstThePlanNotAgainstCuda) {
  // Two threads take about 63 ms, so each copy saves 43: 11.6 copies.
  EXPECT_EQ(planner_for({}, {.max_threads = 2}).plan({kGB}).pin_pays_from_copy, 12);
}

TEST(PinAdvice, CountsPageFaultsOnce) {
  // Of 1000 ms, the first copy saves 500 - 20, and each later one 80: 1 + 6.5 copies.
  const Planner planner = planner_for({.pin_gb_per_s = 1}, {.max_pinned_bytes = 0});
  EXPECT_EQ(planner.plan({kGB, Direction::down, Memory::untouched}).pin_pays_from_copy, 8);
}

TEST(PinAdvice, NeverPaysWhereNothingIsGained) {
  const Planner planner = planner_for({.pageable_gb_per_s = 50});
  for (Request request : {Request{kGB}, Request{0}, Request{kGB, Direction::up, Memory::pinned},
                          Request{kGB, Direction::device}}) {
    request.reuse = UINT64_MAX;
    EXPECT_EQ(planner.plan(request).pin_pays_from_copy, 0);
    EXPECT_FALSE(planner.plan(request).pin_pays);
  }
}

TEST(Request, PastTheLimitOrOfAnUnknownKindIsRefused) {
  const Planner planner = planner_for();
  for (const std::size_t bytes : {kMaxRequestBytes + 1, SIZE_MAX}) {
    EXPECT_THAT([&] { return planner.plan({bytes}); }, fails_with(ErrorCode::out_of_range, "256 TiB"));
  }
  for (const Request& request : {Request{1, Direction{99}}, Request{1, Direction::up, Memory{99}}}) {
    EXPECT_THAT([&] { return planner.explain(request); }, fails_with(ErrorCode::invalid_argument, "unknown"));
  }
}

const Plan kGiven{.route = Route::staged, .chunk_bytes = kMiB, .slots = 3, .streams = 2, .threads = 2};

TEST(Adopt, KeepsTheGivenSettingsAndPredictsThem) {
  const Plan plan = planner_for().model().adopt(Request{kGB, Direction::down}, kGiven);
  EXPECT_THAT(to_string(plan), HasSubstr("954 MiB down, pageable: staged (chunk 1 MiB, slots 3, streams 2, "
                                         "threads 2, cached stores)"));
  EXPECT_GE(plan.predicted_seconds, 1.0 / 8);
  EXPECT_DOUBLE_EQ(plan.baseline_seconds, 10e-6 + 0.1);
}

TEST(Adopt, CutsThemToTheCopyAndTheLimits) {
  const Planner planner = planner_for({}, {.max_threads = 4});
  const Plan greedy{
      .route = Route::staged, .chunk_bytes = SIZE_MAX, .slots = ~0U, .streams = ~0U, .threads = ~0U};
  const Plan large = planner.model().adopt(Request{kGB}, greedy);
  EXPECT_LE(large.chunk_bytes, kMaxChunkBytes);
  EXPECT_LE(large.slots, kMaxSlots);
  EXPECT_LE(large.streams, kMaxStreams);
  EXPECT_EQ(large.threads, 4);
  EXPECT_THAT(to_string(planner.model().adopt(Request{5}, greedy)),
              HasSubstr("chunk 5 B, slots 1, streams 1"));
}

TEST(Adopt, HasNothingToStageInZeroBytes) {
  const Plan plan = planner_for().model().adopt(Request{0}, kGiven);
  EXPECT_EQ(plan.route, Route::direct);
  EXPECT_EQ(plan.predicted_seconds, 0);
}

TEST(Adopt, RefusesAPlanThatCannotRun) {
  const Planner planner = planner_for();
  const auto expect_refused = [&](const Request& request, const Plan& given, const char* cause) {
    EXPECT_THAT([&] { return planner.model().adopt(request, given); },
                fails_with(ErrorCode::invalid_argument, cause));
  };
  expect_refused({kGB}, {.route = Route::staged}, "is 0");
  expect_refused({kGB}, {.route = Route{99}}, "unknown");
  expect_refused({kGB, Direction::device}, kGiven, "cannot make this copy");
  expect_refused({kGB, Direction::up, Memory::pinned}, {.route = Route::registered},
                 "needs contiguous, unpinned");
}

}  // namespace
}  // namespace xferplan::detail
