#include <thread>

#include "tests/contract/contract.hpp"
#include "tests/contract/shape_trial.hpp"
#include "tests/gpu/kernels.hpp"
#include "tests/gpu/must.hpp"

namespace xferplan::test {
namespace {

TEST_P(Contract, ACopyOnTheCopyEnginesEndsWhileTheGpuIsFull) {
  const auto busy = backend().create_stream(false);
  const auto pinned = backend().allocate(Kind::pinned, sizeof(Latch));
  Random random(1);
  std::list<ShapeTrial> trials;
  for (const Way& way : {kUp, kDown, kPinnedUp, kPinnedDown}) {
    for (const Array& array : {rectangle(1, 1, 1, 1), rectangle(5 * kKiB, 1, 5 * kKiB, 5 * kKiB),
                               rectangle(5 * kMiB, 1, 5 * kMiB, 5 * kMiB), rectangle(3, 20, 64, 17),
                               rectangle(4, 100'000, 64, 32), rectangle(3001, 500, 4096, 5003)}) {
      trials.emplace_back(backend(), way, array);
    }
    trials.emplace_back(backend(), std::span(&way, 1), std::vector<std::size_t>(600, 200), random);
  }
  const Options options{.context = &context(), .copy_engines_only = true};

  for (const ShapeTrial& trial : trials) {
    auto* const latch = new (pinned.get()) Latch;
    must(queue_filling_kernel(latch, 2, busy.get()));
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    const Plan plan = trial.copy(options);
    backend().synchronize({});
    EXPECT_FALSE(latch->expired) << "it waited for the kernel: " << to_string(plan);
    latch->released = true;
    backend().synchronize(busy.get());
    EXPECT_TRUE(trial.is_copied());
  }
}

TEST_P(Contract, APolledCopyEndsWhileTheGpuIsFullAndItsLateKernelTouchesNothing) {
  const auto busy = backend().create_stream(false);
  const auto pinned = backend().allocate(Kind::pinned, sizeof(Latch));
  const Options options = forcing(polled());
  for (const Way& way : {kUp, kDown}) {
    for (const Array& array : {rectangle(kMiB, 1, kMiB, kMiB), rectangle(4, 100'000, 64, 32)}) {
      const ShapeTrial trial(backend(), way, array);
      auto* const latch = new (pinned.get()) Latch;
      must(queue_filling_kernel(latch, 2, busy.get()));
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      EXPECT_EQ(trial.copy(options).fallback, Fallback::kernels);
      backend().synchronize({});
      EXPECT_TRUE(trial.is_copied());
      trial.restore();
      EXPECT_FALSE(latch->expired);
      latch->released = true;
      must(cudaDeviceSynchronize());
      EXPECT_TRUE(trial.is_untouched());
    }
  }
}

// cudaFree() waits for every running kernel, and holds up other threads' CUDA calls meanwhile.
TEST_P(Contract, PolledCopiesEndBesideAThreadThatFreesDeviceMemory) {
  const Options options = forcing(polled(staged(kMiB, 4)));
  const std::jthread freeing([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      void* memory = nullptr;
      must(cudaMalloc(&memory, 8 * kMiB));
      must(cudaFree(memory));
    }
  });
  for (const Direction direction : kUpAndDown) {
    const Trial trial(backend(), direction, 12 * kMiB);
    for (int copy = 0; copy < 20; ++copy) {
      trial.run(options);
    }
  }
}

}  // namespace
}  // namespace xferplan::test
