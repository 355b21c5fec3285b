// What the model chooses for shapes, on the known profile, whose curves give each figure here.

#include <cmath>
#include <span>
#include <xferplan/planner.hpp>

#include "planner/routes/route.hpp"
#include "tests/planner/errors.hpp"
#include "tests/support/known_profile.hpp"

namespace xferplan::test {
namespace {

using detail::kMiB;
using detail::Layout;
using detail::Path;

/// A contiguous copy's latency, and two calls.
constexpr double kUnpinnedRowsLatency = 10e-6 + 2 * 1.5e-6;

/// Packed on the device, unless that pitch is given.
Request rows_up(std::size_t rows, std::size_t width, std::size_t pitch, Memory memory = Memory::pageable,
                std::size_t device_pitch = 0) {
  return {.bytes = rows * width, .memory = memory, .shape = {width, std::max(device_pitch, width), pitch}};
}

Request pieces_up(std::size_t pieces, std::size_t bytes, Memory memory = Memory::pageable) {
  return {.bytes = pieces * bytes, .memory = memory, .shape = {bytes}};
}

Plan plan_of(const Request& request, const Limits& limits = {}) {
  return Planner(known_profile(), limits).plan(request);
}

TEST(ShapeChoice, ARectangleWithoutGapsIsPlannedAsContiguous) {
  EXPECT_EQ(to_string(plan_of(rows_up(1024, 4096, 4096))), to_string(plan_of({.bytes = 4 * kMiB})));
  EXPECT_EQ(to_string(plan_of(pieces_up(1, 4 * kMiB))), to_string(plan_of({.bytes = 4 * kMiB})));
}

TEST(ShapeChoice, SmallShapesAndWidePinnedRowsStayWithCuda) {
  EXPECT_EQ(plan_of(rows_up(10, 64, 128)).route, Route::direct);
  EXPECT_EQ(plan_of(pieces_up(2, 64)).route, Route::direct);
  const Plan wide = plan_of(rows_up(1000, 50'000, 100'000, Memory::pinned));
  EXPECT_EQ(wide.route, Route::direct);
  EXPECT_NEAR(wide.predicted_seconds, 10e-6 + 1000 * (20e-9 + 1e-6), 1e-9);
}

TEST(ShapeChoice, APageableTileIsStagedAsFastAsAContiguousCopy) {
  const Plan tile = plan_of(rows_up(4096, 16384, 32768));
  EXPECT_EQ(tile.route, Route::staged);
  EXPECT_EQ(tile.scatter, Scatter::copy_engine);
  EXPECT_NEAR(tile.predicted_seconds / plan_of({.bytes = tile.bytes}).predicted_seconds, 1, 0.1);
}

TEST(ShapeChoice, SmallPinnedOrDevicePiecesGoToAKernel) {
  const Plan batch = plan_of(pieces_up(10'000, 400, Memory::pinned), {.max_threads = 1});
  EXPECT_EQ(batch.route, Route::kernel);
  // A launch, four round trips over the link, and the pieces.
  EXPECT_NEAR(batch.predicted_seconds, 8e-6 + 4 * 1.5e-6 + 10'000 * 20e-9, 1e-9);
  EXPECT_NEAR(batch.baseline_seconds, 10e-6 + 10'000 * 1008e-9, 1e-9);
  const Plan column = plan_of({.bytes = 4'000'000, .direction = Direction::device, .shape = {4, 4, 4096}});
  EXPECT_EQ(column.route, Route::kernel);
  EXPECT_NEAR(column.predicted_seconds, 8e-6 + 1e6 * 0.054e-9, 1e-9);
}

TEST(ShapeChoice, SmallGapsAreCarriedWhenPackingCostsMore) {
  EXPECT_EQ(plan_of(rows_up(4'000'000, 3, 4), {.max_threads = 1}).route, Route::gaps);
  EXPECT_EQ(plan_of(rows_up(4'000'000, 3, 400), {.max_threads = 1}).route, Route::staged);
}

TEST(ShapeChoice, TheGapsOfASmallRectangleAreNotCarried) {
  detail::ProfileData data = known_profile_data();
  for (auto& [key, curve] : data.curves) {
    if (key.path == Path::rows && key.memory == Memory::pageable) {
      curve.segments = {{.from_bytes = 0, .latency_seconds = 1e-6, .seconds_per_byte = 0}};
    }
  }
  const Planner planner(profile_of(data), {.max_threads = 1});
  EXPECT_EQ(planner.plan(rows_up(8000, 3, 4)).route, Route::staged);
  EXPECT_EQ(planner.plan(rows_up(9000, 3, 4)).route, Route::gaps);
}

TEST(ShapeChoice, ACliffInCudasCallMovesTheChoiceToTheByte) {
  detail::ProfileData data = known_profile_data();
  data.curves.at({.path = Path::batch, .memory = Memory::pinned, .layout = Layout::far})
      .segments.push_back({.from_bytes = 20'000, .latency_seconds = 0, .seconds_per_byte = 1 / 50e9});
  const Planner planner(profile_of(data), {.max_threads = 1});
  EXPECT_EQ(planner.plan(pieces_up(1000, 19'999, Memory::pinned)).route, Route::kernel);
  EXPECT_EQ(planner.plan(pieces_up(1000, 20'000, Memory::pinned)).route, Route::direct);
}

TEST(ShapeChoice, APitchBetweenTwoLayoutsCostsBetweenThem) {
  detail::ProfileData data = known_profile_data();
  detail::Curve& near = data.curves[{.path = Path::rows, .layout = Layout::near}];
  near.segments = {{.latency_seconds = 20e-9}};
  const Planner planner(profile_of(data));
  const auto each_row = [&](std::size_t pitch) {
    return (planner.plan(rows_up(1'000'000, 4, pitch)).baseline_seconds - kUnpinnedRowsLatency) / 1e6;
  };
  EXPECT_NEAR(each_row(8), 20e-9, 1e-12);
  EXPECT_NEAR(each_row(181), 60.4e-9, 1e-10) << "half of the octaves from 8 to 4100";
  EXPECT_NEAR(each_row(4100), 100.8e-9, 1e-12);
}

TEST(ShapeChoice, CudasRowsStallWhereTheyEndBetweenTwoVectors) {
  detail::ProfileData data = known_profile_data();
  for (const Direction direction : {Direction::up, Direction::down}) {
    data.curves[{.path = Path::rows, .direction = direction, .layout = Layout::far}].segments = {
        {.latency_seconds = 10e-9}};
    data.curves[{.path = Path::rows, .direction = direction, .layout = Layout::far_unaligned}].segments = {
        {.latency_seconds = 10e-9}, {.from_bytes = 32, .latency_seconds = 460e-9}};
  }
  const Planner planner(profile_of(data));
  const auto extra_ns = [&](Direction direction, std::size_t width, std::size_t pitch) {
    const Request request{.bytes = 1000 * width, .direction = direction, .shape = {width, pitch, pitch}};
    const double seconds = planner.plan(request).baseline_seconds;
    const double block = planner.plan({.bytes = request.bytes, .direction = direction}).baseline_seconds;
    return seconds <= block ? 0 : (seconds - kUnpinnedRowsLatency) * 1e6 - 10;
  };
  // An upload's rows lie end to end in the driver's buffer, so only the width counts. Of 64 odd rows, 45
  // stall.
  for (const std::size_t pitch : {256U, 257U}) {
    EXPECT_NEAR(extra_ns(Direction::up, 127, pitch), 450, 1);
    EXPECT_NEAR(extra_ns(Direction::up, 84, pitch), 360, 1);
    EXPECT_NEAR(extra_ns(Direction::up, 72, pitch), 240, 1);
    EXPECT_NEAR(extra_ns(Direction::up, 17, pitch), 30, 1);
    EXPECT_NEAR(extra_ns(Direction::up, 80, pitch), 0, 1);
  }
  // At this pitch, every row of a download stalls or none does.
  for (const std::size_t width : {20U, 84U, 148U}) {
    EXPECT_GT(extra_ns(Direction::down, width, 256), 450) << width;
  }
  for (const std::size_t width : {12U, 64U, 68U, 128U}) {
    EXPECT_NEAR(extra_ns(Direction::down, width, 256), 0, 1) << width;
  }
  EXPECT_NEAR(extra_ns(Direction::down, 64, 257), 450, 10);
}

TEST(ShapeChoice, ChunksOfWholeRowsLeaveNoSliverAtTheEnd) {
  for (std::size_t rows = 200; rows < 4000; rows += 37) {
    const Plan plan = plan_of(rows_up(rows, 1331, 8192, Memory::pageable, 2048), {.max_threads = 1});
    ASSERT_EQ(plan.scatter, Scatter::copy_engine);
    const std::size_t chunks = detail::divide_up(plan.bytes, plan.chunk_bytes);
    EXPECT_EQ(plan.chunk_bytes, detail::divide_up(rows, chunks) * 1331) << rows;
    EXPECT_EQ(plan.slots, std::min<std::size_t>(chunks, detail::kMaxSlots)) << rows;
  }
}

TEST(ShapeChoice, AKernelInTheSlotsNeedsNoDemoting) {
  for (const auto& [direction, plain] :
       {std::pair{Direction::up, Store::cached}, std::pair{Direction::down, Store::streaming}}) {
    // The plain store is the fastest on the host alone, but slows the copy engine down.
    detail::ProfileData data = known_profile_data();
    for (auto& [key, curve] : data.curves) {
      if (key.path == Path::host && key.store == plain) {
        curve.segments.front().seconds_per_byte /= 2;
      } else if (key.path == Path::staging && key.store != Store::demoting) {
        curve.segments.front().seconds_per_byte *= 2;
      }
    }
    const Planner planner(profile_of(data), {.max_threads = 4});
    EXPECT_EQ(planner.plan({.bytes = 16 * kMiB, .direction = direction}).store, Store::demoting);
    const Plan batch = planner.plan({.bytes = 16 * kMiB, .direction = direction, .shape = {4096}});
    EXPECT_EQ(batch.scatter, Scatter::in_place);
    EXPECT_EQ(batch.store, plain);
  }
}

TEST(ShapeChoice, ASlowDemotingHostConfigMakesNoOtherLookFaster) {
  detail::ProfileData data = known_profile_data();
  for (auto& [key, curve] : data.curves) {
    if (key.path == Path::host && key.store == Store::demoting) {
      curve.segments.front().seconds_per_byte *= 10;
    }
  }
  const Planner planner(profile_of(data));
  EXPECT_GT(planner.plan(pieces_up(4096, 1024)).predicted_seconds,
            planner.plan({.bytes = 4 * kMiB, .memory = Memory::pinned}).predicted_seconds);
}

TEST(ShapeChoice, RowsThatAreOneThreadsSliceAreNotShared) {
  detail::ProfileData data = known_profile_data();
  data.curves.at({.path = Path::rows, .layout = Layout::far}).segments = {{.latency_seconds = 10e-6}};
  for (auto& [key, curve] : data.curves) {
    if (key.path == Path::pack) {
      curve.segments = {{.latency_seconds = 1e-6 / key.threads}};
    }
  }
  const Planner planner(profile_of(data));
  const Plan few = planner.plan(rows_up(60, 64, 8192));
  EXPECT_EQ(few.route, Route::staged);
  EXPECT_EQ(few.threads, 1U);
  EXPECT_GT(few.predicted_seconds, 60e-6);
  EXPECT_LT(planner.plan(rows_up(600, 64, 8192)).predicted_seconds, 150e-6);
}

TEST(ShapeChoice, TheOptionRulesOutEveryKernel) {
  for (Request request : {pieces_up(10'000, 256), pieces_up(10'000, 256, Memory::pinned),
                          rows_up(1'000'000, 4, 8192, Memory::pageable, 64)}) {
    EXPECT_TRUE(detail::uses_kernels(plan_of(request)));
    request.copy_engines_only = true;
    EXPECT_FALSE(detail::uses_kernels(plan_of(request)));
  }
}

TEST(ShapeChoice, ScratchIsUsedOnlyWithinItsLimit) {
  detail::ProfileData data = known_profile_data();
  data.curves.at({.path = Path::scatter, .layout = Layout::far}).segments = {{.latency_seconds = 10e-9}};
  const auto plan_within = [&](std::optional<std::size_t> bytes) {
    return Planner(profile_of(data), {.max_scratch_bytes = bytes})
        .plan(rows_up(4'000'000, 4, 8192, Memory::pageable, 64));
  };
  const Plan plan = plan_within(std::nullopt);
  ASSERT_EQ(plan.scatter, Scatter::scratch);
  EXPECT_EQ(plan_within(detail::scratch_bytes(plan)).scatter, Scatter::scratch);
  EXPECT_EQ(plan_within(0).scatter, Scatter::in_place);
  const Plan tight = plan_within(detail::scratch_bytes(plan) - 1);
  EXPECT_TRUE(tight.scatter != Scatter::scratch ||
              detail::scratch_bytes(tight) < detail::scratch_bytes(plan));
}

TEST(ShapeChoice, AnyOnePathMayBeMissing) {
  for (const detail::PathInfo& missing : std::span(detail::kPaths).subspan(detail::index_of(Path::rows))) {
    detail::ProfileData data = known_profile_data();
    std::erase_if(data.curves, [&](const auto& entry) { return entry.first.path == missing.path; });
    const Planner planner(profile_of(data));
    for (const Memory memory : {Memory::pageable, Memory::pinned, Memory::untouched}) {
      for (const Request& request : {pieces_up(10'000, 256, memory), rows_up(1'000'000, 4, 8, memory, 64)}) {
        const Explanation explanation = planner.explain(request);
        EXPECT_GT(explanation.plan.predicted_seconds, 0) << missing.name;
        EXPECT_LE(explanation.plan.predicted_seconds, explanation.plan.baseline_seconds) << missing.name;
        EXPECT_NE(explanation.bottleneck, "") << missing.name;
      }
    }
  }
}

TEST(ShapeChoice, RefusesARequestThatDescribesNoShape) {
  const auto planning = [](Shape shape) { return [shape] { plan_of({.bytes = 100, .shape = shape}); }; };
  EXPECT_THAT(planning({7}), fails_with(ErrorCode::invalid_argument, "no whole number"));
  EXPECT_THAT(planning({0, 10, 10}), fails_with(ErrorCode::invalid_argument, "piece_bytes"));
  EXPECT_THAT(planning({10, 20, 0}), fails_with(ErrorCode::invalid_argument, "source's pitch"));
}

TEST(MapOrCopy, MapsWhatIsTouchedLittleAndCopiesWhatIsReused) {
  const Planner planner(known_profile());
  const Request pinned{.bytes = 1'000'000'000, .memory = Memory::pinned};
  const MapAdvice tenth = planner.map_or_copy(pinned, {.fraction = 0.1, .passes = 8});
  EXPECT_NEAR(tenth.map_seconds, 8 * (8e-6 + 2500e-6), 1e-9);
  EXPECT_NEAR(tenth.copy_seconds, 20'010e-6 + 8 * (8e-6 + 100e-6), 1e-9);
  EXPECT_TRUE(tenth.map);
  EXPECT_FALSE(planner.map_or_copy(pinned, {.fraction = 0.1, .passes = 9}).map);
  EXPECT_FALSE(planner.map_or_copy(pinned, {}).map);
}

TEST(MapOrCopy, UnpinnedMemoryMustBePinnedFirst) {
  const Planner planner(known_profile());
  const Request request{.bytes = 1'000'000'000, .direction = Direction::down};
  const MapAdvice advice = planner.map_or_copy(request, {.fraction = 0.1});
  EXPECT_NEAR(advice.map_seconds, 50'200e-6 + 2508e-6, 1e-9);
  EXPECT_NEAR(advice.copy_seconds, planner.plan(request).predicted_seconds + 108e-6, 1e-9);
  EXPECT_FALSE(advice.map);
}

TEST(MapOrCopy, RefusesWhatCannotBeMappedOrTouched) {
  const auto asking = [](Request request, KernelAccess access) {
    return [=] { static_cast<void>(Planner(known_profile()).map_or_copy(request, access)); };
  };
  for (const Request& request :
       {Request{100, Direction::device}, Request{100, Direction::up, Memory::managed}, pieces_up(2, 8)}) {
    EXPECT_THAT(asking(request, {}), fails_with(ErrorCode::invalid_argument, "only contiguous"));
  }
  for (const KernelAccess access :
       {KernelAccess{0}, KernelAccess{1.5}, KernelAccess{NAN}, KernelAccess{1, 0}}) {
    EXPECT_THAT(asking({100}, access), fails_with(ErrorCode::invalid_argument, "cannot touch"));
  }
}

}  // namespace
}  // namespace xferplan::test
