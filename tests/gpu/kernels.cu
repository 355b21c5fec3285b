#include <array>
#include <atomic>
#include <cuda/std/chrono>

#include "tests/gpu/kernels.hpp"

namespace xferplan::test {
namespace {

__device__ void wait_for(Latch* latch, double seconds) {
  using Clock = cuda::std::chrono::system_clock;
  const Clock::time_point start = Clock::now();
  while (cuda::std::chrono::duration<double>(Clock::now() - start).count() < seconds) {
    if (latch != nullptr && latch->released) {
      return;
    }
  }
  if (latch != nullptr) {
    latch->expired = true;
  }
}

__global__ void write_zero(int* target) { *target = 0; }

/// One thread of a block polls for all, since the others' reads would fill the link.
__global__ void hold(Latch* latch, double seconds) {
  if (threadIdx.x == 0) {
    wait_for(latch, seconds);
  }
  __syncthreads();
}

template <int kWhich>
__global__ void do_nothing() {}

}  // namespace

cudaError_t queue_holding_kernel(Latch* latch, double seconds, cudaStream_t stream) {
  std::array<void*, 2> arguments{static_cast<void*>(&latch), &seconds};
  return cudaLaunchKernel(reinterpret_cast<const void*>(hold), 1, 1, arguments.data(), 0, stream);
}

cudaError_t queue_filling_kernel(Latch* latch, double seconds, cudaStream_t stream) {
  std::array<void*, 2> arguments{static_cast<void*>(&latch), &seconds};
  int blocks = 0;
  int threads = 0;
  const cudaError_t status = cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, hold);
  return status == cudaSuccess ? cudaLaunchKernel(reinterpret_cast<const void*>(hold), blocks, threads,
                                                  arguments.data(), 0, stream)
                               : status;
}

cudaError_t queue_writing_kernel(int* target, cudaStream_t stream) {
  void* argument = static_cast<void*>(&target);
  return cudaLaunchKernel(reinterpret_cast<const void*>(write_zero), 1, 1, &argument, 0, stream);
}

cudaError_t queue_unloaded_kernel(cudaStream_t stream) {
  static const std::array<void (*)(), 6> kernels{do_nothing<0>, do_nothing<1>, do_nothing<2>,
                                                 do_nothing<3>, do_nothing<4>, do_nothing<5>};
  static std::atomic<std::size_t> launches{0};
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernels[launches++ % kernels.size()]), 1, 1, nullptr,
                          0, stream);
}

}  // namespace xferplan::test
