#include <cstdint>

#include "benchmarks/busy_kernel.hpp"

namespace xferplan::bench {
namespace {

__device__ std::uint64_t nanoseconds_now() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void stay_busy(std::uint64_t nanoseconds) {
  for (const std::uint64_t start = nanoseconds_now(); nanoseconds_now() - start < nanoseconds;) {
  }
}

cudaError_t launch(int blocks, int threads, double seconds, cudaStream_t stream) {
  auto nanoseconds = static_cast<std::uint64_t>(seconds * 1e9);
  void* argument = &nanoseconds;
  return cudaLaunchKernel(reinterpret_cast<const void*>(stay_busy), blocks, threads, &argument, 0, stream);
}

}  // namespace

cudaError_t queue_busy_kernel(double seconds, cudaStream_t stream) { return launch(1, 1, seconds, stream); }

cudaError_t queue_filling_kernel(double seconds, cudaStream_t stream) {
  int blocks = 0;
  int threads = 0;
  const cudaError_t status = cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, stay_busy);
  return status == cudaSuccess ? launch(blocks, threads, seconds, stream) : status;
}

}  // namespace xferplan::bench
