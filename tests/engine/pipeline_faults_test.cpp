// What only a fake GPU can show of a pipeline: failing calls, other GPUs, and kernels of a known least time.

#include <gmock/gmock.h>

#include <thread>

#include "tests/contract/echo.hpp"
#include "tests/support/fake_backend.hpp"

namespace xferplan::test {
namespace {

constexpr std::size_t kChunk = 64 * kKiB;

/// Whether it ran to the end. Whatever it delivered must be right, and nothing may be left behind.
bool echoes(FakeBackend& gpu, Context& context) {
  Echo echo(6 * kChunk);
  PipelineRequest request = Echo::request({kChunk, 4, 3});
  request.in_order = true;
  bool finished = true;
  try {
    run_pipeline(echo.stages(context), request, {}, &context);
  } catch (const Error&) {
    finished = false;
  }
  EXPECT_TRUE(
      same_bytes(echo.output, std::span(echo.input).first(finished ? 6 * kChunk : echo.output.size())));
  EXPECT_LE(gpu->streams().live_streams(), 3U) << "the context keeps its streams for the next run";
  EXPECT_EQ(gpu->streams().queued_operations(), 0U);
  EXPECT_TRUE(FakeDriver::thread_is_restored());
  return finished;
}

TEST(PipelineFaults, AnyFailingCallEndsInTheRightBytesOrAnError) {
  for (const Mode mode : {Mode::deferred, Mode::threaded}) {
    for (std::size_t after = 0, failed = 1; failed > 0; ++after) {
      SCOPED_TRACE(after);
      FakeBackend gpu(mode, static_cast<unsigned>(after));
      Context context(
          {.profile = known_profile(), .limits = {.max_pinned_bytes = kMiB, .max_scratch_bytes = 0}});
      gpu->fail({.after = after, .once = after % 2 == 0});
      const bool finished = echoes(gpu, context);
      failed = gpu->heal();
      EXPECT_TRUE(finished || failed > 0);
      EXPECT_TRUE(echoes(gpu, context));
    }
  }
}

TEST(PipelineFaults, AKernelFaultReachesTheCaller) {
  for (const std::size_t operations : {1U, 9U, 20U}) {
    FakeBackend gpu;
    Context context({.profile = known_profile()});
    gpu->streams().crash_after(operations);
    EXPECT_FALSE(echoes(gpu, context));
  }
}

TEST(PipelineFaults, ItRunsWithoutPinnedMemoryOrWithFewerStreams) {
  for (const auto& [failure, fallback] : {std::pair{Failure{Call::pin}, Fallback::pinned_memory},
                                          {{Call::allocate, 3}, Fallback::device_memory}}) {
    FakeBackend gpu;
    Context context({.profile = known_profile()});
    Echo echo(6 * kChunk);
    gpu->fail(failure);
    EXPECT_EQ(run_pipeline(echo.stages(context), Echo::request({kChunk, 4, 3}), {}, &context).fallback,
              fallback);
    EXPECT_TRUE(same_bytes(echo.output, echo.input));
  }
}

TEST(PipelineOnFakes, DeviceBuffersPastTheLimitLastOnlyForTheRun) {
  FakeBackend gpu;
  constexpr std::size_t kLimit = 4 * kMiB;
  Context context({.profile = known_profile(), .limits = {.max_scratch_bytes = kLimit}});
  Echo echo(6 * kChunk);
  PipelineStages stages = echo.stages(context);
  stages.launch = [&](const DeviceChunk& chunk) {
    EXPECT_LE(gpu->memory().device_bytes(), kLimit + kChunk * 2 * 3);
    return echo.launch(chunk, context);
  };
  EXPECT_EQ(run_pipeline(stages, Echo::request({kChunk, 4, 3}), {}, &context).settings.streams, 3U);
  EXPECT_LE(gpu->memory().device_bytes(), kLimit);
}

TEST(PipelineOnFakes, CallbacksRunWithThePipelinesGpuCurrent) {
  const FakeBackend gpu;
  Context context({.device = 1, .profile = known_profile()});
  std::atomic<int> on_that_gpu{0};
  const auto note = [&] { on_that_gpu += FakeDriver::device_now(); };
  std::size_t left = 1;
  run_pipeline({[&](auto /*room*/) { return note(), std::exchange(left, 0); },
                [&](const auto& /*chunk*/) { return note(), std::size_t{0}; },
                [&](const auto& /*chunk*/, auto /*results*/) { note(); }},
               {}, {}, &context);
  EXPECT_EQ(on_that_gpu, 4);
  EXPECT_EQ(FakeDriver::device_now(), 0);
}

TEST(PipelineOnFakes, SlowKernelsAreTimedAndGetFewerStreams) {
  FakeBackend gpu(Mode::threaded);
  Context context({.profile = known_profile()});
  Echo echo(24 * kMiB);
  PipelineStages stages = echo.stages(context);
  stages.launch = [&](const DeviceChunk& chunk) {
    gpu->streams().queue(gpu->stream_of(chunk.stream),
                         {[] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }});
    return echo.launch(chunk, context);
  };
  const PipelineRequest request = Echo::request({.chunk_bytes = kMiB});
  const PipelinePlan plan = run_pipeline(stages, request, {}, &context);
  EXPECT_TRUE(same_bytes(echo.output, echo.input));
  EXPECT_LE(plan.compute_bytes_per_second, kMiB / 2e-3);
  EXPECT_LT(plan.settings.streams, plan_pipeline(context.planner(), request).settings.streams);
}

}  // namespace
}  // namespace xferplan::test
