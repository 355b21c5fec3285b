// What only real CUDA can show.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "tests/contract/contract.hpp"
#include "tests/gpu/must.hpp"

namespace xferplan::test {
namespace {

TEST(WithoutAGpu, ACopyNamesWhatIsMissing) {
  if (open_backend("cuda") != nullptr) {
    GTEST_SKIP() << "there is a GPU";
  }
  int devices = 0;
  const bool has_driver = cudaGetDeviceCount(&devices) == cudaErrorNoDevice;
  int dst = 0;
  const int src = 1;
  EXPECT_TRUE(is_refused(has_driver ? ErrorCode::no_device : ErrorCode::no_driver,
                         has_driver ? "GPU" : "driver", [&] { plan_and_copy(&dst, &src, sizeof dst); }));
  EXPECT_NO_THROW(plan_and_copy(&dst, &src, 0));
}

TEST_P(Contract, TheApplicationsPendingErrorIsLeftAsItWas) {
  const Trial trial(backend(), Direction::up);
  const Pin tail = pin(trial.src().data() + kSomeBytes / 2, kKiB);
  static_cast<void>(cudaGetLastError());
  EXPECT_THROW(static_cast<void>(pin(trial.src().data(), kSomeBytes)), Error);
  EXPECT_EQ(cudaPeekAtLastError(), cudaSuccess);

  ASSERT_EQ(cudaSetDevice(1000), cudaErrorInvalidDevice);
  trial.copy(forcing(staged()));
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
}

TEST_P(Contract, AThreadThatNeverCalledCudaCopies) {
  for (const Plan& plan : every_route()) {
    for (const auto zero : {detail::DefaultStream::legacy, detail::DefaultStream::per_thread}) {
      const Trial trial(backend(), Direction::down);
      const Options options = forcing(plan);
      on_threads(1, [&](unsigned) { EXPECT_EQ(trial.run(options, {nullptr, zero}).route, plan.route); });
    }
  }
}

TEST_P(Contract, CopiesStreamOrderedAllocations) {
  const auto stream = backend().create_stream(false);
  const Trial hosts(backend(), {}, {}, kSomeBytes);
  void* device = nullptr;
  must(cudaMallocAsync(&device, kSomeBytes, stream.get()));
  EXPECT_EQ(plan_and_copy(device, hosts.src().data(), kSomeBytes, stream.get(), forcing(staged())).route,
            Route::staged);
  plan_and_copy(hosts.dst().data(), device, kSomeBytes, stream.get(), forcing(staged()));
  must(cudaFreeAsync(device, stream.get()));
  backend().synchronize(stream.get());
  EXPECT_TRUE(hosts.dst().holds(hosts.src().initial()));
}

/// A large range that shows one small file again and again, and so needs little memory and no filling.
std::shared_ptr<std::byte> repeating(const Bytes& period, std::size_t periods) {
  const std::size_t bytes = period.size() * periods;
  auto* base = static_cast<std::byte*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const int file = memfd_create("period", 0);
  EXPECT_EQ(write(file, period.data(), period.size()), static_cast<ssize_t>(period.size()));
  for (std::size_t offset = 0; offset < bytes; offset += period.size()) {
    EXPECT_NE(mmap(base + offset, period.size(), PROT_READ, MAP_SHARED | MAP_FIXED, file, 0), MAP_FAILED);
  }
  close(file);
  return {base, [bytes](std::byte* memory) { munmap(memory, bytes); }};
}

TEST_P(Contract, CopiesPast4GiB) {
  constexpr std::size_t kBytes = 4096 * kMiB + 5 * kMiB + 1;
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  must(cudaMemGetInfo(&free_bytes, &total_bytes));
  if (free_bytes < kBytes + 256 * kMiB ||
      static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) < 3 * kBytes) {
    GTEST_SKIP() << "too little memory";
  }
  // 4 GiB is no multiple of the period, so an offset cut to 32 bits finds other bytes.
  const Bytes period = fresh_bytes(33 * kMiB);
  const auto src = repeating(period, kBytes / period.size() + 1);
  const auto device = backend().allocate(Kind::device, kBytes);
  const auto dst = std::make_unique_for_overwrite<std::byte[]>(kBytes);  // NOLINT(*-avoid-c-arrays)

  Context whole(limited_to({}));
  whole.prepare();
  const Options options{.context = &whole, .plan = staged(4 * kMiB, 7, 2, 16)};
  EXPECT_EQ(plan_and_copy(device.get(), src.get(), kBytes, {}, options).route, Route::staged);
  // By CUDA's call too, since the same mistake in both directions could cancel out.
  Bytes tail(6 * kMiB);
  backend().copy(tail.data(), device.get() + kBytes - tail.size(), tail.size());
  EXPECT_TRUE(same_bytes(tail, {src.get() + kBytes - tail.size(), tail.size()}));
  EXPECT_EQ(plan_and_copy(dst.get(), device.get(), kBytes, {}, options).route, Route::staged);
  for (std::size_t offset = 0; offset < kBytes; offset += period.size()) {
    const std::size_t bytes = std::min(period.size(), kBytes - offset);
    ASSERT_TRUE(same_bytes({dst.get() + offset, bytes}, {period.data(), bytes})) << "from " << offset;
  }
}

}  // namespace
}  // namespace xferplan::test
