// CUDA's contract, for a program that is linked to the shared runtime and knows nothing of xferplan.

#include <gtest/gtest.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>
#include <sstream>
#include <thread>
#include <vector>

#include "bindings/preload/tally.hpp"
#include "tests/gpu/kernels.hpp"
#include "tests/gpu/mapped_parts.hpp"
#include "tests/gpu/must.hpp"
#include "tests/run/per_thread.hpp"

namespace xferplan::test {
namespace {

using Words = std::vector<std::uint32_t>;
constexpr std::size_t kBytes = 32 << 20;
constexpr std::size_t kRow = 8 << 10;
constexpr cudaMemcpyKind kUp = cudaMemcpyHostToDevice;
constexpr cudaMemcpyKind kDown = cudaMemcpyDeviceToHost;

Words fresh_words() {
  static std::atomic<std::uint32_t> first{0};
  Words words(kBytes / sizeof(std::uint32_t));
  std::iota(words.begin(), words.end(), first += 12345);
  return words;
}

/// Under --summary, checks how many copies xferplan makes in the scope.
class ExpectTaken {
 public:
  explicit ExpectTaken(std::uint64_t copies) : expected_(so_far() + copies) {}
  ~ExpectTaken() {
    EXPECT_TRUE(tally() == nullptr || so_far() == expected_) << so_far() << " of " << expected_;
  }

 private:
  static const preload::Tally* tally() {
    static const void* const shared = []() -> void* {
      const char* text = std::getenv(preload::kRunVariable);  // NOLINT(concurrency-mt-unsafe)
      int mode = 0;
      int segment = 0;
      std::istringstream(text != nullptr ? text : "") >> mode >> segment;
      return mode == static_cast<int>(preload::Mode::summary) ? shmat(segment, nullptr, SHM_RDONLY) : nullptr;
    }();
    return static_cast<const preload::Tally*>(shared);
  }

  static std::uint64_t so_far() {
    std::uint64_t taken = 0;
    for (std::size_t direction = 0; tally() != nullptr && direction < preload::Tally::kDirections;
         ++direction) {
      for (const auto& sizes : tally()->totals[direction]) {
        for (const preload::Totals& totals : sizes) {
          taken += totals.taken;
        }
      }
    }
    return taken;
  }

  std::uint64_t expected_;
};

class Program : public testing::Test {
 protected:
  void SetUp() override {
    if (int devices = 0; cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
      GTEST_SKIP() << "there is no GPU";
    }
    must(cudaMalloc(&device, kBytes));
    must(cudaMallocHost(&pinned, kBytes));
    must(cudaStreamCreate(&blocking));
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    must(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
  }

  /// By a copy that is always CUDA's own.
  [[nodiscard]] bool device_holds(const Words& words) const {
    must(cudaDeviceSynchronize());
    must(cudaMemcpy(pinned, device, kBytes, kDown));
    return std::memcmp(pinned, words.data(), kBytes) == 0;
  }

  /// Holds the stream while the action runs, and returns whether that ended without waiting for it.
  [[nodiscard]] bool overtakes(cudaStream_t held, const std::function<void()>& action) const {
    auto* latch = new (pinned) Latch;
    must(queue_holding_kernel(latch, 1, held));
    action();
    latch->released = true;
    must(cudaDeviceSynchronize());
    return !latch->expired;
  }

  // Left to the end of the process.
  void* device = nullptr;
  void* pinned = nullptr;
  cudaStream_t blocking = nullptr;
  cudaStream_t stream = nullptr;
  cudaStream_t other = nullptr;
  Words host = fresh_words();
};

// First, so that xferplan starts while the kernel runs.
TEST_F(Program, ACopyDoesNotWaitForOtherStreams) {
  const ExpectTaken taken(2);
  EXPECT_TRUE(overtakes(other, [&] {
    must(cudaMemcpyAsync(device, host.data(), kBytes, kUp, stream));
    must(cudaMemcpy2DAsync(host.data(), 128, device, 128, 64, kBytes / 128, kDown, stream));
  }));
}

// CUDA waits for running kernels when it creates about one stream in forty.
TEST_F(Program, CopiesOnManyThreadsDoNotWaitForOtherStreams) {
  constexpr std::size_t kThreads = 16;
  constexpr std::size_t kShare = kBytes / kThreads;
  std::array<cudaStream_t, 2 * kThreads> streams{};
  for (cudaStream_t& each : streams) {
    must(cudaStreamCreateWithFlags(&each, cudaStreamNonBlocking));
  }
  must(cudaMemcpy(device, host.data(), kBytes, kUp));
  Words back(host.size());
  EXPECT_TRUE(overtakes(other, [&] {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (std::size_t index = 0; index < kThreads; ++index) {
      threads.emplace_back([&, index] {
        EXPECT_EQ(
            cudaMemcpyAsync(&back[index * kShare / sizeof back[0]],
                            static_cast<char*>(device) + index * kShare, kShare, kDown, streams.at(index)),
            cudaSuccess);
      });
    }
  }));
  EXPECT_TRUE(back == host);
}

TEST_F(Program, ACopyPastWhatIsMappedGivesCudasError) {
  const auto half_mapped = map_cuda_parts({Part::device, Part::nothing}, false);
  const std::vector<char> source(2 * kPartBytes, 1);
  EXPECT_EQ(cudaMemcpy(half_mapped.get(), source.data(), source.size(), kUp), cudaErrorInvalidValue);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidValue);
}

TEST_F(Program, UploadsThatCudaQueuesDoNotWait) {
  for (const std::size_t bytes : {std::size_t{8}, preload::kLargeBytes, std::size_t{2} << 20}) {
    EXPECT_TRUE(overtakes(stream, [&] { must(cudaMemcpyAsync(device, host.data(), bytes, kUp, stream)); }))
        << bytes;
  }
}

TEST_F(Program, EveryFormFollowsItsStreamAndIsDoneWithTheHostOnReturn) {
  using Copy = std::function<cudaError_t(void*, const void*, cudaMemcpyKind)>;
  const auto rows = [](auto call, auto... in) -> Copy {
    return [=](void* dst, const void* src, cudaMemcpyKind kind) {
      return call(dst, kRow, src, kRow, kRow, kBytes / kRow, kind, in...);
    };
  };
  const auto block = [](auto call, auto... in) -> Copy {
    return
        [=](void* dst, const void* src, cudaMemcpyKind kind) { return call(dst, src, kBytes, kind, in...); };
  };
  // Each with a stream whose earlier work it must follow.
  const std::vector<std::pair<Copy, cudaStream_t>> forms{
      {block(cudaMemcpy), blocking},
      {block(cudaMemcpy_ptds), cudaStreamPerThread},
      {block(cudaMemcpy_ptds), cudaStreamLegacy},
      {block(cudaMemcpyAsync, stream), stream},
      {block(cudaMemcpyAsync, nullptr), blocking},
      {block(cudaMemcpyAsync, blocking), cudaStreamLegacy},
      {block(cudaMemcpyAsync_ptsz, nullptr), cudaStreamPerThread},
      {rows(cudaMemcpy2D), blocking},
      {rows(cudaMemcpy2D_ptds), cudaStreamPerThread},
      {rows(cudaMemcpy2DAsync, stream), stream},
      {rows(cudaMemcpy2DAsync_ptsz, nullptr), cudaStreamPerThread}};
  const Words filled(host.size(), 0x07070707);
  const Words sent = fresh_words();
  for (std::size_t form = 0; form < forms.size(); ++form) {
    SCOPED_TRACE(form);
    const auto& [copy, earlier] = forms[form];
    const ExpectTaken taken(2);
    const auto fill_late = [this, in = earlier] {
      must(queue_holding_kernel(nullptr, 0.01, in));
      must(cudaMemsetAsync(device, 7, kBytes, in));
    };
    host = sent;
    fill_late();
    must(copy(device, host.data(), kUp));
    std::memset(host.data(), 0, kBytes);
    EXPECT_TRUE(device_holds(sent));
    fill_late();
    must(copy(host.data(), device, kDown));
    EXPECT_EQ(std::memcmp(host.data(), filled.data(), kBytes), 0);
  }
}

TEST_F(Program, PaddingIsLeftAlone) {
  const ExpectTaken taken(1);
  must(cudaMemset(device, 7, kBytes));
  Words expected = host;
  for (std::size_t row = 0; row < kBytes; row += kRow) {
    std::memset(&expected[row / sizeof(std::uint32_t)], 7, kRow - 100);
  }
  must(cudaMemcpy2D(host.data(), kRow, device, kRow - 64, kRow - 100, kBytes / kRow, cudaMemcpyDefault));
  EXPECT_TRUE(host == expected);
}

TEST_F(Program, ErrorsAreReturnedAndRemembered) {
  const ExpectTaken taken(1);
  const auto expect = [](cudaError_t status, cudaError_t expected) {
    EXPECT_EQ(status, expected);
    EXPECT_EQ(cudaGetLastError(), expected);
  };
  expect(cudaMemcpy(static_cast<char*>(device) + 1, host.data(), kBytes, kUp), cudaErrorInvalidValue);
  expect(cudaMemcpy(nullptr, device, kBytes, kDown), cudaErrorInvalidValue);
  expect(cudaMemcpy(device, host.data(), kBytes, static_cast<cudaMemcpyKind>(7)),
         cudaErrorInvalidMemcpyDirection);
  expect(cudaMemcpy2D(device, kRow, host.data(), kRow - 1, kRow, 1000, kUp), cudaErrorInvalidPitchValue);

  EXPECT_EQ(cudaSetDevice(-1), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaMemcpy(device, host.data(), kBytes, kUp), cudaSuccess);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
}

TEST_F(Program, ACapturedCopyRunsWithItsGraphAndOthersRunBesideIt) {
  const ExpectTaken taken(1);
  cudaGraph_t graph = nullptr;
  must(cudaStreamBeginCapture(blocking, cudaStreamCaptureModeGlobal));
  EXPECT_EQ(cudaMemcpyAsync(device, host.data(), kBytes, kUp, blocking), cudaSuccess);
  EXPECT_EQ(cudaMemcpyAsync(device, host.data(), kBytes, kUp, stream), cudaSuccess);
  must(cudaStreamEndCapture(blocking, &graph));
  EXPECT_TRUE(device_holds(host));
  std::reverse(host.begin(), host.end());
  cudaGraphExec_t launchable = nullptr;
  must(cudaGraphInstantiate(&launchable, graph));
  must(cudaGraphLaunch(launchable, blocking));
  EXPECT_TRUE(device_holds(host));

  must(cudaStreamBeginCapture(blocking, cudaStreamCaptureModeGlobal));
  EXPECT_EQ(cudaMemcpy(device, host.data(), kBytes, kUp), cudaErrorStreamCaptureImplicit);
  EXPECT_EQ(cudaStreamEndCapture(blocking, &graph), cudaErrorStreamCaptureInvalidated);
  cudaGetLastError();
}

TEST_F(Program, ThreadsMayBeginWithACopy) {
  constexpr std::size_t kThreads = 2;
  const ExpectTaken taken(kThreads);
  {
    std::vector<std::jthread> threads;
    for (std::size_t offset = 0; offset < kBytes; offset += kBytes / kThreads) {
      threads.emplace_back([=, this] {
        EXPECT_EQ(cudaMemcpy(static_cast<char*>(device) + offset, &host[offset / sizeof(std::uint32_t)],
                             kBytes / kThreads, kUp),
                  cudaSuccess);
      });
    }
  }
  EXPECT_TRUE(device_holds(host));
}

TEST_F(Program, AForkedChildIsRefusedAndItsParentGoesOn) {
  must(cudaMemcpy(device, host.data(), kBytes, kUp));
  if (fork() == 0) {
    _exit(cudaMemcpy(device, host.data(), kBytes, kUp));
  }
  int status = 0;
  wait(&status);
  EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == cudaErrorInitializationError) << status;
  host = fresh_words();
  must(cudaMemcpy(device, host.data(), kBytes, kUp));
  EXPECT_TRUE(device_holds(host));
}

TEST_F(Program, CopiesWorkAfterAReset) {
  const ExpectTaken taken(2);
  must(cudaMemcpy(device, host.data(), kBytes, kUp));
  must(cudaDeviceReset());
  SetUp();
  must(cudaMemcpy(device, host.data(), kBytes, kUp));
  EXPECT_TRUE(device_holds(host));
}

// These two run in processes of their own.

TEST_F(Program, AKernelsFaultIsReportedByTheNextCopy) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto fault_then_copy = [&] {
    must(queue_holding_kernel(nullptr, 0.05, stream));
    must(queue_holding_kernel(reinterpret_cast<Latch*>(8), 1, stream));
    const cudaError_t status = cudaMemcpyAsync(host.data(), device, kBytes, kDown, stream);
    _exit(status == cudaErrorIllegalAddress && cudaGetLastError() == status ? 0 : 1);
  };
  EXPECT_EXIT(fault_then_copy(), testing::ExitedWithCode(0), "");
}

TEST_F(Program, AnExitHandlerMayCopy) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  static std::function<bool()> copies_back;
  copies_back = [this] {
    Words back(host.size());
    return cudaMemcpy(back.data(), device, kBytes, kDown) == cudaSuccess && back == host;
  };
  const auto copy_then_exit = [&] {
    std::atexit([] { _exit(copies_back() ? 0 : 1); });
    must(cudaMemcpy(device, host.data(), kBytes, kUp));
    std::exit(2);  // NOLINT(concurrency-mt-unsafe)
  };
  EXPECT_EXIT(copy_then_exit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace xferplan::test
