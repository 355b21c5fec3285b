// What shapes and batches ask of the device, and what they do when it fails them.

#include "tests/contract/shape_trial.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

class EngineShapes : public testing::Test {
 protected:
  ShapeTrial small_pieces(Way way, std::size_t count = 1000) {
    return {fake, std::array{way}, std::vector<std::size_t>(count, 256), random};
  }

  FakeBackend fake;
  Random random{1};
  /// With one thread, its choices are the same on every machine.
  Context context{
      {.device = 0, .profile = known_profile(), .limits = {.max_threads = 1, .max_pinned_bytes = 8 * kMiB}}};
  Options options{.context = &context};
};

TEST_F(EngineShapes, ABatchIsClassifiedByAllocation) {
  for (const Way way : {kPinnedUp, kOnDevice}) {
    const ShapeTrial trial = small_pieces(way, 10'000);
    const std::size_t before = fake->calls(Call::locate) + fake->calls(Call::map);
    EXPECT_EQ(trial.run(options).route, Route::kernel);
    EXPECT_LE(fake->calls(Call::locate) + fake->calls(Call::map) - before, 4U);
  }
}

TEST_F(EngineShapes, UnpinnedPiecesAreClassifiedOnceForEachGranule) {
  constexpr std::size_t kPieces = 10'000;
  const Trial trial(fake, Direction::up, kPieces * 64);
  std::vector<Copy> pieces;
  for (std::size_t index = 0; index < kPieces; ++index) {
    const std::size_t offset = index * 7919 % kPieces * 64;
    pieces.push_back({trial.dst().data() + offset, trial.src().data() + offset, 64});
  }
  plan_and_copy_batch(pieces, {}, options);
  EXPECT_TRUE(trial.dst().holds(trial.src().initial()));
  EXPECT_LE(fake->calls(Call::locate), (trial.src().size() >> fake->capabilities().device_granule_shift) + 2);
}

TEST_F(EngineShapes, AdjacentPiecesAndRowsBecomeOneCopy) {
  const Trial trial(fake, Direction::up, 64'000, {Kind::pinned});
  std::vector<Copy> pieces;
  for (std::size_t offset = 0; offset < trial.src().size(); offset += 64) {
    pieces.push_back({trial.dst().data() + offset, trial.src().data() + offset, 64});
  }
  const double one_block = context.planner().plan({64'000, Direction::up, Memory::pinned}).baseline_seconds;
  EXPECT_EQ(plan_and_copy_batch(pieces, {}, options).baseline_seconds, one_block);
  EXPECT_TRUE(trial.dst().holds(trial.src().initial()));
  EXPECT_EQ(plan_and_copy_2d(pieces[0].dst, 64, pieces[0].src, 64, 64, 1000, {}, options).baseline_seconds,
            one_block);
  EXPECT_EQ(fake->calls(Call::copy), 2U);
}

TEST_F(EngineShapes, PiecesAreNotMergedOutOfARegistration) {
  // All in one granule, which the first piece shows to hold unpinned memory.
  const Trial trial(fake, Direction::up, 2048);
  std::byte* const src = trial.src().data();
  for (const std::size_t offset : {0U, 512U}) {
    fake->memory().pin(src + offset, 512, false, 0);
  }
  std::vector<Copy> pieces;
  for (const std::size_t offset : {1536U, 0U, 512U, 1024U}) {
    pieces.push_back({trial.dst().data() + offset, src + offset, 512});
  }
  EXPECT_NO_THROW(plan_and_copy_batch(pieces, {}, options));
  EXPECT_TRUE(trial.dst().holds(trial.src().initial()));
  fake->unpin(src);
  fake->unpin(src + 512);
}

TEST_F(EngineShapes, TheOptionKeepsKernelsFromBeingLoadedOrLaunched) {
  options.copy_engines_only = true;
  for (const Way way : kWays) {
    for (const bool asynchronous : {false, true}) {
      small_pieces(way).run(options, {}, asynchronous);
      ShapeTrial(fake, way, rectangle(4, 10'000, 16, 8)).run(options, {}, asynchronous);
    }
  }
  EXPECT_EQ(fake->calls(Call::load_kernels) + fake->calls(Call::queue_kernel), 0U);
}

TEST_F(EngineShapes, KernelsThatCannotLoadLeaveTheCopyEngines) {
  fake->fail({.call = Call::load_kernels});
  for (const Way way : kWays) {
    EXPECT_EQ(small_pieces(way).run(options).fallback, Fallback::kernels);
  }
  EXPECT_EQ(fake->calls(Call::queue_kernel), 0U);
}

TEST_F(EngineShapes, ScratchIsBoundedReusedAndFreed) {
  const ShapeTrial trial(fake, kUp, rectangle(1000, 3000, 1024, 1001));
  const std::size_t before = fake->memory().device_bytes();
  {
    Context bounded({.profile = known_profile(), .limits = {.max_scratch_bytes = 3 * kMiB / 2}});
    bounded.prepare();
    const std::size_t prepared = fake->memory().device_bytes();
    EXPECT_EQ(prepared - before, 64U);  // The polling kernels' counters.
    const std::size_t allocations = fake->calls(Call::allocate);
    for (const std::size_t chunk_bytes : {64 * kKiB, 512 * kKiB, kMiB, 64 * kKiB}) {
      const Plan plan =
          trial.run({.context = &bounded, .plan = scattering(Scatter::scratch, staged(chunk_bytes))});
      EXPECT_EQ(plan.fallback, chunk_bytes == kMiB ? Fallback::device_memory : Fallback::none);
      EXPECT_LE(fake->memory().device_bytes() - prepared, 3 * kMiB / 2);
    }
    EXPECT_EQ(fake->calls(Call::allocate), allocations + 1);
  }
  EXPECT_EQ(fake->memory().device_bytes(), before);
}

TEST_F(EngineShapes, AFullDeviceLeavesTheRoutesWithoutScratch) {
  fake->fail({.call = Call::allocate});
  options.plan = scattering(Scatter::scratch);
  const Plan plan = small_pieces(kDown).run(options);
  EXPECT_EQ(plan.fallback, Fallback::device_memory);
  EXPECT_EQ(plan.scatter, Scatter::in_place);
}

TEST_F(EngineShapes, TheHostDoesNotReadWriteCombinedMemory) {
  const ShapeTrial trial(fake, kPinnedUp, rectangle(4, 100'000, 4, 64));
  options.copy_engines_only = true;
  ASSERT_EQ(trial.run(options).route, Route::staged);
  fake->combine_writes();
  EXPECT_EQ(trial.run(options).route, Route::direct);
}

TEST_F(EngineShapes, AnotherGpusMemoryGoesToCuda) {
  FakeDriver::set_device(1);
  const ShapeTrial batch = small_pieces(kPinnedUp);
  const ShapeTrial rows(fake, kOnDevice, rectangle(4, 100'000, 16, 8));
  FakeDriver::set_device(0);
  Context second({.device = 1, .profile = known_profile()});
  for (const ShapeTrial* trial : {&batch, &rows}) {
    EXPECT_EQ(trial->run(options).fallback, Fallback::foreign_context);
    for (const bool asynchronous : {false, true}) {
      trial->run({.context = &second}, {}, asynchronous);
      trial->run({.context = &second}, fake.create_stream(false).get(), asynchronous);
    }
    EXPECT_EQ(trial->run({.context = &second}).route, Route::kernel);
    EXPECT_EQ(FakeDriver::device_now(), 0);
  }
}

TEST_F(EngineShapes, ABatchThatSpansTwoGpusIsCompleteOnReturn) {
  const Trial here(fake, Direction::up);
  FakeDriver::set_device(1);
  const Trial there(fake, Direction::up, 100);
  FakeDriver::set_device(0);
  const std::array pieces{Copy{here.dst().data(), here.src().data(), kSomeBytes},
                          Copy{there.dst().data(), there.src().data(), 100}};
  options.plan = staged();
  EXPECT_EQ(plan_and_copy_batch(pieces, {}, options).route, Route::staged);
  EXPECT_TRUE(here.dst().holds(here.src().initial()));
  EXPECT_TRUE(there.dst().holds(there.src().initial()));
  fake.synchronize({});
}

TEST_F(EngineShapes, AMixedBatchSetsUpNoOtherGpu) {
  FakeDriver::set_device(1);
  const Trial down(fake, Direction::down, 100);
  const Trial up(fake, Direction::up, 100);
  const std::array pieces{Copy{down.dst().data(), down.src().data(), 100},
                          Copy{up.dst().data(), up.src().data(), 100}};
  static_cast<void>(Context::shared(1));
  const std::size_t surveys = fake->calls(Call::describe);
  EXPECT_EQ(plan_and_copy_batch(pieces).route, Route::direct);
  EXPECT_EQ(fake->calls(Call::describe), surveys);
  EXPECT_TRUE(down.dst().holds(down.src().initial()));
  EXPECT_TRUE(up.dst().holds(up.src().initial()));
}

TEST(ShapeFaults, MemoryThatKernelsCannotReachIsLeftToTheCopyEngines) {
  for (const Call call : {Call::map, Call::queue_kernel}) {
    for (const bool queued : {false, true}) {
      FakeBackend fake;
      Random random(1);
      Context context({.profile = known_profile()});
      fake->fail({.call = call});
      for (const ShapeTrial& trial :
           {ShapeTrial(fake, kPinnedUp, rectangle(24, 12, 40, 32)),
            ShapeTrial(fake, std::array{kPinnedDown}, std::vector<std::size_t>(12, 24), random)}) {
        EXPECT_EQ(trial.run({.context = &context, .plan = Plan{.route = Route::kernel}}, {}, queued).fallback,
                  Fallback::kernels);
      }
    }
  }
}

/// A context's first copy, under a failure. False if the copy ended before the failure was due.
bool survives(Way way, bool batch, const Plan& plan, const Failure& failure) {
  SCOPED_TRACE(testing::Message() << to_string(plan) << ", to " << way.dst << ", call " << failure.after);
  FakeBackend fake(Mode::deferred, static_cast<unsigned>(failure.after));
  Random random(1);
  const auto make = [&] {
    return batch ? ShapeTrial(fake, std::array{way}, std::vector<std::size_t>(12, 24), random)
                 : ShapeTrial(fake, way, rectangle(24, 12, 40, 32));
  };
  std::size_t failed_calls = 0;
  {
    Context context(
        {.profile = known_profile(), .limits = {.max_threads = 1, .max_pinned_bytes = 512 * kKiB}});
    const Options options{.context = &context, .plan = plan};
    {
      const ShapeTrial trial = make();
      fake->fail(failure);
      try {
        trial.run(options);
      } catch (const Error& error) {
        EXPECT_NE(error.cuda_status(), 0) << error.what();
      }
      failed_calls = fake->heal();
      EXPECT_TRUE(FakeDriver::thread_is_restored());
    }
    // The buffers are gone, so any work that still wants them fails the test here.
    fake->streams().synchronize_device(0);
    make().run(options);
  }
  EXPECT_EQ(fake->memory().pinned_bytes() + fake->memory().device_bytes(), 0U);
  return failed_calls > 0;
}

TEST(ShapeFaults, EachCallFailsInTurn) {
  constexpr std::size_t kMostCalls = 60;
  std::vector plans{Plan{}, Plan{.route = Route::kernel}};
  for (const Scatter scatter : kScatters) {
    plans.push_back(scattering(scatter, staged(100, 2)));
  }
  for (const Plan& plan : plans) {
    for (const Way way : {kPinnedUp, kPinnedDown}) {
      for (const bool batch : {false, true}) {
        for (const bool once : {true, false}) {
          Failure failure{.once = once};
          while (failure.after < kMostCalls && survives(way, batch, plan, failure)) {
            ++failure.after;
          }
          EXPECT_GE(failure.after, 3U);
        }
      }
    }
  }
}

}  // namespace
}  // namespace xferplan::test
