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

}  // namespace
}  // namespace xferplan::test
