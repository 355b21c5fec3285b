// What a context does with GPUs and their resources, seen from the driver's side.

#include <gmock/gmock.h>

#include "engine/host/cpus.hpp"
#include "tests/contract/use_cases.hpp"
#include "tests/engine/threads.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

using testing::ElementsAre;

class Engine : public testing::Test {
 protected:
  [[nodiscard]] Options forcing(const Plan& plan) { return {.context = &context_, .plan = plan}; }

  /// Device memory on a GPU, which then stops being current.
  Trial trial_on(int device, Direction direction) {
    FakeDriver::set_device(device);
    Trial trial(fake_, direction);
    FakeDriver::set_device(0);
    return trial;
  }

  FakeBackend fake_;
  Context context_{{.profile = known_profile()}};
};

TEST_F(Engine, WithSeveralGpusASmallUploadLooksAtOnePointer) {
  const std::size_t before = fake_->calls();
  Trial(fake_, Direction::up, 100).run({.context = &context_});
  EXPECT_EQ(fake_->calls() - before, 2U);
  EXPECT_EQ(fake_->calls(Call::locate), 1U);
}

TEST_F(Engine, ASmallCopyIsCudasCallAlone) {
  fake_->hide_other_gpus();
  const std::size_t before = fake_->calls();
  Trial(fake_, Direction::up, 100).run({.context = &context_});
  EXPECT_EQ(fake_->calls() - before, 1U);
  EXPECT_EQ(fake_->calls(Call::copy), 1U);
  EXPECT_EQ(fake_->memory().peak_pinned_bytes(), 0U);
}

TEST_F(Engine, AfterPrepareACopySetsNothingUp) {
  context_.prepare();
  const auto set_up_calls = [&] { return fake_->calls(Call::pin) + fake_->calls(Call::create_stream); };
  const std::size_t before = set_up_calls();
  const NoNewThreads none;
  EXPECT_EQ(Trial(fake_, Direction::up).run(forcing(staged(64 * kKiB, 8, 4, 64))).fallback, Fallback::none);
  EXPECT_EQ(set_up_calls(), before);
}

TEST_F(Engine, AContextKeepsToItsLimitAndGivesEverythingBack) {
  const std::size_t workers_before = workers_in("RSD");
  {
    Context limited({.profile = known_profile(), .limits = {.max_pinned_bytes = 6 * kMiB}});
    on_threads(4, [&](unsigned thread) {
      Trial(fake_, kUpAndDown.at(thread % 2), 5 * kMiB).run({.context = &limited, .plan = staged(kMiB, 5)});
    });
    EXPECT_EQ(limited.pinned_bytes(), fake_->memory().pinned_bytes());
    limited.prepare();
    EXPECT_GT(fake_->streams().live_streams(), 0U);
  }
  EXPECT_LE(fake_->memory().peak_pinned_bytes(), 6 * kMiB);
  EXPECT_EQ(fake_->memory().pinned_bytes(), 0U);
  EXPECT_EQ(fake_->streams().live_streams(), 0U);
  EXPECT_TRUE(eventually([&] { return workers_in("RSD") <= workers_before; }));
}

TEST_F(Engine, WorkersFitTheProcesssCpusAndSleepAfterACopy) {
  const Plan plan = Trial(fake_, Direction::up).run(forcing(staged(64 * kKiB, 3, 2, 1000)));
  EXPECT_EQ(plan.threads, std::min(detail::usable_cpus().budget, 64U));
  EXPECT_TRUE(eventually([&] { return workers_in("S") >= plan.threads - 1 && workers_in("R") == 0; }));
}

TEST_F(Engine, AnUnpreparedCopyLeavesALegacyStreamThatOtherThreadsKeepBusy) {
  Context context({.profile = known_profile()});
  const Options options{.context = &context, .plan = staged()};
  const Trial trial(fake_, Direction::up);
  trial.run(options);
  EXPECT_EQ(fake_->calls(Call::create_stream), 0U);

  const Buffer theirs(fake_, Kind::device, 64);
  fake_->before_next(Call::is_idle, [&] {
    for (int kernel = 0; kernel < 3; ++kernel) {
      fake_.queue_slow_fill(theirs.data(), std::byte{1}, theirs.size(), {});
    }
  });
  trial.run(options);
  EXPECT_EQ(fake_->calls(Call::create_stream), 1U);
}

TEST_F(Engine, ACopyThatWaitsForItsStreamHoldsUpNoOther) {
  const auto stream = fake_.create_stream(false);
  std::atomic<bool> waiting = false;
  std::atomic<bool> released = false;
  fake_->streams().queue(fake_->stream_of(stream.get()), {[] {},
                                                          [&] {
                                                            waiting = true;
                                                            return released.load();
                                                          }});
  const std::jthread held([&] { Trial(fake_, Direction::up).run(forcing(staged()), stream.get()); });
  EXPECT_TRUE(eventually([&] { return waiting.load(); }));
  EXPECT_EQ(context_.pinned_bytes(), 0U);
  EXPECT_EQ(Trial(fake_, Direction::down).run(forcing(staged())).route, Route::staged);
  released = true;
}

TEST_F(Engine, ThePlannerRegistersOnlyWhenAllowed) {
  Context no_ring({.profile = known_profile(), .limits = {.max_pinned_bytes = 0}});
  const Trial trial(fake_, Direction::up, 4 * kMiB);
  EXPECT_EQ(trial.run({.context = &no_ring}).route, Route::direct);
  EXPECT_EQ(fake_->calls(Call::pin), 0U);
  EXPECT_EQ(trial.run({.context = &no_ring, .allow_register = true}).route, Route::registered);
}

TEST_F(Engine, AReadOnlyMappingIsPinnedForReading) {
  const Trial trial(fake_, Direction::up, kSomeBytes, {Kind::file_mapped});
  EXPECT_EQ(trial.run(forcing({.route = Route::registered})).route, Route::registered);
  const Pin handle = pin(trial.src().data(), kSomeBytes);
  EXPECT_TRUE(fake_.is_pinned(trial.src().data()));
}

TEST_F(Engine, CopiesShowAsRanges) {
  for (const Plan& plan : every_route()) {
    Trial(fake_, Direction::up).run(forcing(plan));
  }
  EXPECT_THAT(fake_->ranges(),
              ElementsAre("xferplan copy", "xferplan copy", "staged", "xferplan copy", "registered"));
}

TEST_F(Engine, SetsUpBesideAnotherStreamsCapture) {
  const auto captured = fake_.create_stream(false);
  static_cast<void>(fake_.capture(captured.get(), [&] {
    for (const Plan& plan : every_route()) {
      EXPECT_EQ(Trial(fake_, Direction::up).run(forcing(plan)).route, plan.route);
    }
  }));
}

TEST_F(Engine, TheLegacyStreamIsRefusedBesideABlockingStreamsCapture) {
  const auto captured = fake_.create_stream(true);
  const Trial trial(fake_, Direction::up);
  static_cast<void>(fake_.capture(captured.get(), [&] {
    EXPECT_TRUE(is_refused(ErrorCode::cuda, "captured", [&] { trial.copy(forcing(staged())); }));
  }));
  EXPECT_EQ(context_.pinned_bytes(), 0U);
}

TEST_F(Engine, ThePointerChoosesTheSharedContextAndTheCurrentGpuStays) {
  EXPECT_EQ(trial_on(1, Direction::down).run({.plan = staged()}).route, Route::staged);
  EXPECT_EQ(FakeDriver::device_now(), 0);
  EXPECT_EQ(Context::shared(1).device(), 1);
  EXPECT_EQ(Context::shared(1).pinned_bytes(), fake_->memory().pinned_bytes());
  fake_->reset_device(0);
  EXPECT_GT(fake_->memory().pinned_bytes(), 0U) << "the ring belongs to the wrong GPU";
  EXPECT_EQ(&Context::shared(), &Context::shared(0));
  FakeDriver::set_device(1);
  EXPECT_EQ(&Context::shared(), &Context::shared(1));
}

TEST_F(Engine, EachGpuHasItsOwnRingAndNoKindOfCopyChangesTheCurrentGpu) {
  context_.prepare();
  const std::size_t first_ring = context_.pinned_bytes();
  Context second({.device = 1, .profile = known_profile()});
  FakeDriver::set_device(1);
  const auto stream = fake_.create_stream(false);
  const AllUseCases use_cases(fake_, second, stream.get());
  FakeDriver::set_device(0);
  for (const auto& [name, use_case] : use_cases.each()) {
    use_case.run();
    EXPECT_TRUE(use_case.is_done()) << name;
    EXPECT_EQ(FakeDriver::device_now(), 0) << name;
  }
  EXPECT_GT(second.pinned_bytes(), 0U);
  EXPECT_EQ(context_.pinned_bytes(), first_ring);
}

TEST_F(Engine, ACopyOnAnotherGpuFollowsTheDefaultStreamsOfBoth) {
  Context second({.device = 1, .profile = known_profile()});
  for (const int busy : {0, 1}) {
    const Trial trial = trial_on(1, Direction::up);
    FakeDriver::set_device(busy);
    fake_.queue_slow_fill(trial.src().data(), std::byte{1}, kSomeBytes, {});
    FakeDriver::set_device(0);
    EXPECT_EQ(trial.copy({.context = &second, .plan = staged()}).route, Route::staged);
    EXPECT_TRUE(trial.dst().holds(Bytes(kSomeBytes, std::byte{1})));
  }
}

TEST_F(Engine, MemoryOfAnotherGpuOrCudaContextIsLeftToCuda) {
  const Plan other_gpu = trial_on(1, Direction::up).run(forcing(staged()));
  const Buffer host(fake_, Kind::pageable, kSomeBytes);
  void* foreign = fake_->allocate_in(detail::Space::device, kSomeBytes, false);
  for (const Plan& plan :
       {other_gpu, plan_and_copy(host.data(), foreign, kSomeBytes, {}, forcing(staged()))}) {
    EXPECT_EQ(plan.route, Route::direct);
    EXPECT_EQ(plan.fallback, Fallback::foreign_context);
  }
  EXPECT_TRUE(host.holds(Bytes(kSomeBytes)));
}

TEST_F(Engine, CopiesBetweenGpus) {
  const Trial up = trial_on(1, Direction::up);
  const Buffer peer(fake_, Kind::device, kSomeBytes);
  EXPECT_EQ(plan_and_copy(peer.data(), up.dst().data(), kSomeBytes, {}, {.reuse = 2}).direction,
            Direction::device);
  fake_.synchronize({});
  EXPECT_TRUE(peer.holds(up.dst().initial()));
}

TEST_F(Engine, AResetGpuGetsANewRingAndTheOldOneIsLeftAlone) {
  for (const Direction direction : kUpAndDown) {
    EXPECT_EQ(Trial(fake_, direction).run(forcing(staged())).route, Route::staged);
    EXPECT_EQ(context_.pinned_bytes(), fake_->memory().pinned_bytes());
    fake_->reset_device(0);
  }
}

TEST_F(Engine, AGpuThatSharesHostMemoryStagesOnlyUnderItsOwnProfile) {
  fake_->gpu(0).shares_host_memory = true;
  const Request large{.bytes = 1024 * kMiB, .direction = Direction::down, .memory = Memory::untouched};
  EXPECT_EQ(Context().planner().plan(large).route, Route::direct);
  EXPECT_EQ(Context({.profile = known_profile()}).planner().plan(large).route, Route::staged);
}

}  // namespace
}  // namespace xferplan::test
