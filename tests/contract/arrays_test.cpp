// Indexed rows and conversions.

#include <algorithm>
#include <numeric>

#include "tests/contract/array_trial.hpp"
#include "tests/contract/contract.hpp"

namespace xferplan::test {
namespace {

ArrayEnd picking(std::vector<std::int64_t> index, std::size_t rows, Kind where = Kind::pageable) {
  return {.index = std::move(index), .rows = rows, .index_kind = where};
}

ArrayEnd backwards(std::size_t rows, DType type = DType::uint8) {
  ArrayEnd end{.type = type, .index = std::vector<std::int64_t>(rows), .rows = rows};
  std::iota(end.index.rbegin(), end.index.rend(), 0);
  return end;
}

void expect_every_route(const ArrayTrial& trial, Context& context, Stream created, Random& random) {
  const std::array streams{Stream(), Stream(nullptr, detail::DefaultStream::per_thread), created};
  for (const Plan& forced : trial.plans(random)) {
    const Plan plan =
        trial.run({.context = &context, .plan = forced}, random.pick(streams), random.one_in(3));
    EXPECT_TRUE(ran_by(plan, forced.route)) << to_string(plan);
  }
  for (const bool asynchronous : {false, true}) {
    trial.run({.context = &context, .copy_engines_only = random.one_in(3)}, random.pick(streams),
              asynchronous);
  }
}

TEST_P(Contract, RandomArraysArriveByEveryRoute) {
  Random random(static_cast<std::uint64_t>(
      GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0));
  const auto stream = backend().create_stream(false);
  for (int round = 0; round < 16 && !HasFailure(); ++round) {
    for (const Way way : kWays) {
      expect_every_route(ArrayTrial(backend(), way, random_array_case(random)), context(), stream.get(),
                         random);
    }
  }
}

TEST_P(Contract, ArraysArriveInEveryKindOfMemory) {
  Random random(2);
  for (const Way way : {Way{Kind::untouched, Kind::device}, Way{Kind::managed, Kind::pageable},
                        Way{Kind::device, Kind::managed}, Way{Kind::pageable, Kind::pinned}}) {
    for (int round = 0; round < 4; ++round) {
      expect_every_route(ArrayTrial(backend(), way, random_array_case(random)), context(), {}, random);
    }
  }
}

TEST_P(Contract, LongArraysArriveWithEveryStore) {
  for (const Way way : {kUp, kDown}) {
    for (const ArrayCase& array :
         {dense_rows({DType::bfloat16}, {DType::float32}, 1, 70'001),
          dense_rows({DType::float32}, {DType::uint8}, 1, 70'001),
          dense_rows(backwards(70, DType::float64), backwards(70, DType::int16), 70, 1001),
          dense_rows(backwards(70), backwards(70), 70, 2001)}) {
      const ArrayTrial trial(backend(), way, array);
      for (const Store store : kStores) {
        for (const Plan& forced :
             {staged(50'001, 2, 2, 4, store), scattering(Scatter::scratch, staged(50'001, 2, 2, 4, store)),
              polled(staged(64 * kKiB, 1, 1, 4, store))}) {
          trial.run(forcing(forced));
        }
      }
    }
  }
}

TEST_P(Contract, AKernelConvertsEveryPairOfTypesByTheRules) {
  for (const DType from : kTypes) {
    const Bytes values = telling_values(from);
    const std::size_t count = values.size() / bytes_in(from);
    const auto src = backend().allocate(Kind::device, values.size());
    const auto dst = backend().allocate(Kind::device, count * sizeof(double));
    backend().copy(src.get(), values.data(), values.size());
    for (const DType to : kTypes) {
      plan_and_copy_array(dst.get(), {to}, src.get(), {from}, dense_rows({to}, {from}, 1, count).dimensions,
                          {}, forcing(Plan{.route = Route::kernel}));
      Bytes converted(count * bytes_in(to));
      backend().copy(converted.data(), dst.get(), converted.size());
      EXPECT_TRUE(is_converted(to, converted, from, values));
    }
  }
}

TEST_P(Contract, TheNarrowerTypeCrossesTheLinkUnlessKernelsAreRuledOut) {
  constexpr std::size_t kCount = 20'000;
  const auto link_bytes = [&](Way way, DType to, DType from, Scatter scatter) {
    return ArrayTrial(backend(), way, dense_rows({to}, {from}, 1, kCount))
        .run(forcing(scattering(scatter, staged(kMiB))))
        .chunk_bytes;
  };
  for (const Way way : {kUp, kDown}) {
    EXPECT_EQ(link_bytes(way, DType::float32, DType::uint8, Scatter::scratch), kCount);
    EXPECT_EQ(link_bytes(way, DType::uint8, DType::float32, Scatter::in_place), kCount);
  }
  EXPECT_EQ(link_bytes(kUp, DType::uint8, DType::float32, Scatter::copy_engine), kCount);
  EXPECT_EQ(link_bytes(kUp, DType::float32, DType::uint8, Scatter::copy_engine), 4 * kCount);
}

TEST_P(Contract, ArraysArriveWithoutARing) {
  Context no_ring(limited_to({.max_pinned_bytes = 0}));
  for (const Way way : kWays) {
    // More than one buffer of the last resort.
    const ArrayTrial trial(backend(), way, dense_rows(backwards(3, DType::int16), {DType::int8}, 3, 90'001));
    trial.run({.context = &no_ring}, {}, way.dst == Kind::device);
  }
  EXPECT_EQ(no_ring.pinned_bytes(), 0U);
}

TEST_P(Contract, AnArrayMayHaveMoreIndicesThanOneTableHolds) {
  Context small(limited_to({.max_pinned_bytes = 2 * kMiB}));
  small.prepare();
  constexpr std::size_t kRows = 40'001;
  for (const ArrayCase& array :
       {dense_rows(backwards(kRows), {}, kRows, 3), dense_rows({}, backwards(kRows), kRows, 3)}) {
    const ArrayTrial trial(backend(), kPinnedUp, array);
    for (const Plan& forced : {Plan{.route = Route::kernel}, scattering(Scatter::in_place)}) {
      EXPECT_EQ(trial.run({.context = &small, .plan = forced}).route, forced.route);
      trial.run({.context = &small, .plan = forced}, {}, true);
    }
  }
}

TEST_P(Contract, RefusesAnIndexOutOfRangeAndNamesItsPosition) {
  const auto refuses = [&](const char* cause, ArrayEnd dst, ArrayEnd src) {
    const ArrayTrial trial(backend(), kUp, dense_rows(std::move(dst), std::move(src), 3, 8));
    EXPECT_TRUE(is_refused(ErrorCode::out_of_range, cause, [&] { trial.copy({}); })) << cause;
    EXPECT_TRUE(is_refused(ErrorCode::out_of_range, cause, [&] { static_cast<void>(trial.queue({})); }))
        << cause;
    backend().synchronize({});
    EXPECT_TRUE(trial.is_untouched());
  };
  refuses("source's index at position 2 is 5, but that array has 5 rows", {}, picking({0, 4, 5}, 5));
  refuses("source's index at position 1 is -6", picking({0, 1, 2}, 3), picking({-5, -6, 0}, 5));
  refuses("destination's index at position 0 is 7", picking({7, 1, 2}, 3, Kind::device), {});
  refuses("position 1 is 4294967295", {}, {.index = {0, -1, 0}, .rows = 5, .index_type = DType::uint32});
  refuses("position 2 is -9223372036854775808", {}, picking({0, 0, INT64_MIN}, 5));
}

TEST_P(Contract, RefusesABadArrayAndNamesTheCause) {
  const Trial trial(backend(), Direction::up, 64);
  const std::array<std::int64_t, 2> index{0, 1};
  const auto refuses = [&](ErrorCode code, const char* cause, const ArraySide& dst, const ArraySide& src,
                           const std::vector<Dimension>& dimensions) {
    EXPECT_TRUE(is_refused(code, cause, [&] {
      plan_and_copy_array(trial.dst().data(), dst, trial.src().data(), src, dimensions);
    })) << cause;
  };
  const auto indexed = [&](std::size_t rows, DType type = DType::int64) {
    return ArraySide{.index = {index.data(), type, rows}};
  };
  refuses(ErrorCode::invalid_argument, "indices are of type float32", {}, indexed(2, DType::float32),
          {{2, 1, 1}});
  refuses(ErrorCode::invalid_argument, "indices are of type int16", indexed(2, DType::int16), {},
          {{2, 1, 1}});
  refuses(ErrorCode::invalid_argument, "no dimension", {}, indexed(2), {});
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  refuses(ErrorCode::invalid_argument, "unknown", {static_cast<DType>(13)}, {}, {});
  refuses(ErrorCode::invalid_argument, "overlaps itself along dimension 0", {DType::float32}, {},
          {{2, 2, 1}});
  refuses(ErrorCode::invalid_argument, "overlaps itself along dimension 0", indexed(2), {},
          {{1, 2, 4}, {4, 1, 1}});
  refuses(ErrorCode::invalid_argument, "overlaps itself along dimension 0", indexed(SIZE_MAX), {},
          {{2, 0, 4}, {2, 1, 1}});
  refuses(ErrorCode::out_of_range, "has 0 rows", {}, indexed(0), {{2, 1, 1}});
  refuses(ErrorCode::out_of_range, "the destination spans", indexed(8 * kMiB), {}, {{2, 1, 1}});
  refuses(ErrorCode::out_of_range, "dimension 0", {}, indexed(SIZE_MAX), {{2, 1, 1}});
  backend().synchronize({});
  EXPECT_TRUE(trial.dst().holds(trial.dst().initial()));
  EXPECT_EQ(
      plan_and_copy_array(nullptr, {DType::float32}, nullptr, indexed(0), std::array{Dimension{0}}).bytes,
      0U);
}

TEST_P(Contract, RepeatedDestinationRowsGetEachElementFromOneSource) {
  constexpr std::size_t kWidth = 100;
  const Trial trial(backend(), Direction::up, 2 * kWidth);
  const std::array<std::int32_t, 2> twice{0, -2};
  for (const Plan& forced : {Plan{}, staged(), scattering(Scatter::in_place)}) {
    backend().copy(trial.dst().data(), trial.dst().initial().data(), kWidth);
    plan_and_copy_array(trial.dst().data(), {.index = {twice.data(), DType::int32, 2}}, trial.src().data(),
                        {}, dense_rows({}, {}, 2, kWidth).dimensions, {}, forcing(forced));
    Bytes now(2 * kWidth);
    backend().copy(now.data(), trial.dst().data(), now.size());
    for (std::size_t at = 0; at < kWidth; ++at) {
      ASSERT_TRUE(now[at] == trial.src().initial()[at] || now[at] == trial.src().initial()[kWidth + at])
          << at;
      ASSERT_EQ(now[kWidth + at], trial.dst().initial()[kWidth + at]);
    }
  }
}

TEST_P(Contract, IndicesAreReadAfterTheStreamsEarlierWork) {
  const auto stream = backend().create_stream(false);
  for (const auto& [where, asynchronous] :
       {std::pair{Kind::pinned, false}, {Kind::device, false}, {Kind::device, true}}) {
    const Trial trial(backend(), Direction::up, 8);
    const Buffer index(backend(), where, sizeof(std::int64_t));
    backend().queue_slow_fill(index.data(), std::byte{0}, index.size(), stream.get());
    const ArraySide src{.index = {index.data(), DType::int64, 1}};
    const std::vector<Dimension> dimensions = dense_rows({}, {}, 1, 8).dimensions;
    if (asynchronous) {
      EXPECT_TRUE(
          plan_and_copy_array_async(trial.dst().data(), {}, trial.src().data(), src, dimensions, stream.get())
              .wait()
              .may_block);
    } else {
      plan_and_copy_array(trial.dst().data(), {}, trial.src().data(), src, dimensions, stream.get());
    }
    EXPECT_TRUE(trial.dst().holds(trial.src().initial()));
  }
}

TEST_P(Contract, AQueuedArrayNeitherWaitsForItsStreamNorKeepsTheCallersIndices) {
  constexpr std::size_t kRows = 50;
  constexpr std::size_t kWidth = 16;
  const auto stream = backend().create_stream(false);
  for (const Direction direction : kUpAndDown) {
    const Trial trial(backend(), direction, kRows * kWidth);
    std::vector<std::int64_t> index = backwards(kRows).index;
    const ArraySide side{.index = {index.data(), DType::int64, kRows}};
    const Options options = forcing(scattering(Scatter::in_place));
    const auto release = backend().hold(stream.get());
    const Transfer transfer =
        plan_and_copy_array_async(trial.dst().data(), side, trial.src().data(), side,
                                  dense_rows({}, {}, kRows, kWidth).dimensions, stream.get(), options);
    std::ranges::fill(index, INT64_MAX);
    EXPECT_TRUE(release());
    EXPECT_FALSE(transfer.wait().may_block);
    EXPECT_TRUE(trial.dst().holds(trial.src().initial()));
  }
}

TEST_P(Contract, AGraphHoldsIndexedRowsAndRefusesAConversion) {
  const auto stream = backend().create_stream(false);
  const ArrayTrial rows(backend(), kPinnedUp, dense_rows({}, backwards(5), 5, 8));
  const ArrayTrial converting(backend(), kPinnedUp, dense_rows({DType::float32}, {}, 5, 8));
  const ArrayTrial by_gpu(backend(), kPinnedUp, dense_rows({}, picking({0}, 1, Kind::device), 1, 8));
  const Options options = forcing(std::nullopt);
  const auto replay = backend().capture(stream.get(), [&] {
    EXPECT_EQ(rows.copy(options, stream.get()).route, Route::direct);
    for (const ArrayTrial* refused : {&converting, &by_gpu}) {
      EXPECT_TRUE(is_refused(ErrorCode::invalid_argument, "being captured",
                             [&] { refused->copy(options, stream.get()); }));
    }
  });
  EXPECT_TRUE(rows.is_untouched());
  replay();
  EXPECT_TRUE(rows.is_copied());
  EXPECT_TRUE(converting.is_untouched());
}

}  // namespace
}  // namespace xferplan::test
