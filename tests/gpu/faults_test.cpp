// What an application can do to its GPU, and to the library, while it copies.

#include <dlfcn.h>
#include <xferplan.h>

#include <thread>

#include "tests/contract/contract.hpp"
#include "tests/contract/own_process.hpp"
#include "tests/contract/relay.hpp"
#include "tests/contract/use_cases.hpp"
#include "tests/gpu/kernels.hpp"
#include "tests/gpu/must.hpp"
#include "tests/planner/scratch.hpp"

namespace xferplan::test {
namespace {

TEST(GpuFaults, AKernelsFaultEndsEveryCopyInAnError) {
  in_own_process([] {
    const auto backend = open_backend("cuda");
    const std::array streams{backend->create_stream(false), backend->create_stream(false)};
    Context context;
    context.prepare();
    const Options options{.context = &context, .plan = staged()};
    const Relay relay(*backend, 8 * kMiB);
    const Trial trial(*backend, Direction::down, 8 * kMiB);
    const AllUseCases use_cases(*backend, context, streams[0].get());
    // A first launch may wait for the GPU, so it comes before anything is held.
    must(queue_writing_kernel(reinterpret_cast<int*>(trial.src().data()), streams[0].get()));
    const auto release = backend->hold(streams[0].get());
    static_cast<void>(backend->hold(streams[1].get()));
    must(queue_writing_kernel(nullptr, streams[0].get()));
    const Options queued{.context = &context, .plan = staged(kMiB)};
    const std::array transfers{relay.queue(queued, streams[0].get()), relay.queue(queued, streams[1].get())};

    EXPECT_TRUE(is_refused(ErrorCode::cuda, "restart", [&] {
      for (;; release()) trial.copy(options);
    }));
    while (!transfers[0].done()) std::this_thread::yield();
    for (const Transfer& transfer : transfers) {
      EXPECT_TRUE(is_refused(ErrorCode::cuda, "restart", [&] { transfer.wait(); }));
    }
    for (const auto& [name, use_case] : use_cases.each()) {
      EXPECT_THROW(use_case.run(), Error) << name;
    }
  });
}

TEST(GpuFaults, CopiesGoOnAfterEachReset) {
  in_own_process([] {
    Context own;
    Transfer earlier;
    for (int round = 0; round < 2; ++round) {
      {
        const auto backend = open_backend("cuda");
        Trial(*backend, Direction::up, 100).run({});
        for (Context* context : {&own, &Context::shared()}) {
          expect_every_use_case_done(*backend, *context);
          const Trial trial(*backend, Direction::down, kSomeBytes, {Kind::pinned});
          EXPECT_EQ(trial.run({.context = context, .plan = Plan{.route = Route::kernel}}).route,
                    Route::kernel);
          earlier = queue(trial, {.context = context, .plan = staged()});
          EXPECT_EQ(earlier.wait().route, Route::staged);
        }
      }
      must(cudaDeviceReset());
      EXPECT_TRUE(earlier.done());
      EXPECT_TRUE(is_refused(ErrorCode::cuda, "reset", [&] { earlier.wait(); }));
    }
  });
}

TEST(GpuFaults, AFullDeviceGivesTheRightBytesOrAnErrorAndLaterWorks) {
  in_own_process([] {
    const auto backend = open_backend("cuda");
    cudaDeviceProp properties{};
    must(cudaGetDeviceProperties(&properties, 0));
    if (properties.integrated != 0) {
      return;  // Its memory is the host's.
    }
    const auto stream = backend->create_stream(false);
    Context context;
    const AllUseCases use_cases(*backend, context, stream.get());
    std::vector<std::shared_ptr<void>> ballast;
    for (std::size_t bytes = properties.totalGlobalMem; bytes >= kMiB; bytes /= 2) {
      for (void* memory = nullptr; cudaMalloc(&memory, bytes) == cudaSuccess;) {
        ballast.emplace_back(memory, cudaFree);
      }
    }
    for (const auto& [name, use_case] : use_cases.each()) {
      try {
        use_case.run();
        EXPECT_TRUE(use_case.is_done()) << name;
      } catch (const Error& error) {
        EXPECT_EQ(name, "pipeline") << "only a pipeline needs device memory: " << error.what();
        EXPECT_EQ(error.code(), ErrorCode::out_of_memory) << error.what();
      }
    }
    ballast.clear();
    expect_every_use_case_done(*backend, context);
  });
}

TEST(GpuFaults, ASecondCopyOfTheLibraryKeepsToItselfAndMayBeClosed) {
  in_own_process([] {
    Dl_info first{};
    ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "xferplan_copy_async"), &first), 0);
    const ScratchFolder folder;
    const std::filesystem::path file = folder.path() / "second.so";
    std::filesystem::copy_file(first.dli_fname, file);
    void* const second = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    ASSERT_NE(second, nullptr);
    const auto copy_async =
        reinterpret_cast<decltype(&xferplan_copy_async)>(dlsym(second, "xferplan_copy_async"));

    const auto backend = open_backend("cuda");
    const auto stream = backend->create_stream(false);
    const Relay relay(*backend);
    const auto release = backend->hold(stream.get());
    relay.for_each_leg([&](std::byte* dst, const std::byte* src, std::size_t bytes) {
      EXPECT_EQ(copy_async(dst, src, bytes, stream.get(), nullptr, nullptr), 0);
    });
    EXPECT_EQ(Context::shared().pinned_bytes(), 0U) << "the second copy used the first one's ring";
    EXPECT_EQ(dlclose(second), 0);
    release();
    expect_every_use_case_done(*backend, Context::shared());
    backend->synchronize(stream.get());
    EXPECT_TRUE(relay.has_arrived());
  });
}

TEST_P(Contract, PinningAndDefaultStreamsLeaveAnotherThreadsCaptureWhole) {
  const auto captured = backend().create_stream(false);
  const Trial trial(backend(), Direction::down);
  const Options options = forcing(staged());
  const Options direct = forcing(Plan{.route = Route::direct});
  const auto replay = backend().capture(captured.get(), [&] {
    on_threads(1, [&](unsigned) {
      for (const auto zero : {detail::DefaultStream::legacy, detail::DefaultStream::per_thread}) {
        trial.copy(options, {nullptr, zero});
        queue(trial, options, {nullptr, zero}).wait();
      }
      const Pin pinned = pin(trial.dst().data(), kSomeBytes);
      plan_and_copy_2d(trial.dst().data(), 20, trial.src().data(), 20, 10, 10,
                       {nullptr, detail::DefaultStream::per_thread}, direct);
    });
  });
  replay();
  EXPECT_TRUE(has_arrived(trial));
}

}  // namespace
}  // namespace xferplan::test
