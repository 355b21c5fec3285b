// "Why is my download 50 times slower than my upload?"
// It is not. A launch returns at once, so a stopwatch around the download also counts the kernel before it.

#include <chrono>
#include <cstdio>
#include <numeric>
#include <stdexcept>
#include <vector>
#include <xferplan/xferplan.hpp>

#include "slow_download_kernel.hpp"

namespace {

constexpr std::size_t kCount = std::size_t{16} << 20U;
constexpr std::size_t kBytes = kCount * sizeof(std::uint32_t);
constexpr unsigned kSteps = 120'000;
constexpr int kNoGpu = 77;

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(status));
  }
}

double stopwatch_ms(void* dst, const void* src) {
  const auto start = std::chrono::steady_clock::now();
  check(cudaMemcpy(dst, src, kBytes, cudaMemcpyDefault));
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

void time_naively(const std::uint32_t* input, std::uint32_t* device, std::uint32_t* output) {
  const double up = stopwatch_ms(device, input);
  queue_steps(device, kCount, kSteps);
  const double down = stopwatch_ms(output, device);
  std::printf(
      "A stopwatch around cudaMemcpy:\n  upload   %7.1f ms\n  download %7.1f ms, or %.0f times as long\n\n",
      up, down, down / up);
}

void time_with_xferplan(const std::uint32_t* input, std::uint32_t* device, std::uint32_t* output) {
  const xferplan::Plan up = xferplan::plan_and_copy(device, input, kBytes, {}, {.timed = true});
  queue_steps(device, kCount, kSteps);
  const xferplan::Plan down = xferplan::plan_and_copy(output, device, kBytes, {}, {.timed = true});
  std::printf("xferplan, with Options::timed:\n");
  std::printf("  upload   %7.1f ms\n", 1e3 * up.timing->copy_seconds);
  std::printf("  download %7.1f ms, after waiting %.1f ms for the kernel\n\n",
              1e3 * down.timing->copy_seconds, 1e3 * down.timing->waiting_seconds);
  std::printf("XFERPLAN_LOG=1 prints the same for every copy:\n  %s\n", to_string(down).c_str());
}

void run() {
  std::vector<std::uint32_t> input(kCount);
  std::iota(input.begin(), input.end(), 1U);
  std::vector<std::uint32_t> naive_output(kCount);
  std::vector<std::uint32_t> output(kCount);
  void* memory = nullptr;
  check(cudaMalloc(&memory, kBytes));
  auto* device = static_cast<std::uint32_t*>(memory);
  xferplan::Context::shared().prepare();

  time_naively(input.data(), device, naive_output.data());
  time_with_xferplan(input.data(), device, output.data());
  check(cudaGetLastError());
  check(cudaFree(memory));
  if (output != naive_output || output.back() != stepped(input.back(), kSteps)) {
    throw std::runtime_error("the results are wrong");
  }
}

}  // namespace

int main() {
  if (int gpus = 0; cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    std::puts("This example needs an NVIDIA GPU.");
    return kNoGpu;
  }
  try {
    run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
