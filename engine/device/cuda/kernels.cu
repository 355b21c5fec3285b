#include <algorithm>

#include "engine/device/cuda/kernels.hpp"
#include "engine/device/kernels/polling.hpp"

namespace xferplan::detail {
namespace {

constexpr unsigned kBlockThreads = 256;
constexpr unsigned kMostPollingThreads = 1024;
/// Enough blocks to saturate the link, while leaving most of the GPU to the application.
constexpr std::size_t kMostBlocksOnLink = 256;
constexpr std::size_t kMostBlocks = 4096;

struct GpuMemory {
  // NOLINTBEGIN(performance-no-int-to-ptr): shapes count in addresses.
  template <typename Value>
  [[nodiscard]] __device__ Value load(std::uintptr_t address) const {
    return *reinterpret_cast<const Value*>(address);
  }
  template <typename Value>
  __device__ void store(std::uintptr_t address, Value value) const {
    *reinterpret_cast<Value*>(address) = value;
  }

  /// Later loads see what the host wrote before the flag, and not what a cache holds of the ring's last lap.
  [[nodiscard]] __device__ static std::uint64_t read_flag(std::uintptr_t address) {
    std::uint64_t value = 0;
#if __CUDA_ARCH__ >= 700
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(address) : "memory");
#else
    value = *reinterpret_cast<const volatile std::uint64_t*>(address);
    __threadfence_system();
#endif
    return value;
  }
  __device__ static void write_flag(std::uintptr_t address, std::uint64_t value) {
    *reinterpret_cast<volatile std::uint64_t*>(address) = value;
  }
  __device__ static void fence_gpu() { __threadfence(); }
  __device__ static void fence_system() { __threadfence_system(); }
  __device__ static std::uint32_t add(std::uintptr_t address, std::uint32_t value) {
    return atomicAdd(reinterpret_cast<std::uint32_t*>(address), value);
  }
  __device__ static std::uint32_t compare_exchange(std::uintptr_t address, std::uint32_t expected,
                                                   std::uint32_t value) {
    return atomicCAS(reinterpret_cast<std::uint32_t*>(address), expected, value);
  }
  // NOLINTEND(performance-no-int-to-ptr)
};

template <typename Job>
__global__ void __launch_bounds__(kBlockThreads) xferplan_copy(const Job job) {
  copy_items(GpuMemory{}, job, std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x,
             std::size_t{gridDim.x} * kBlockThreads);
}

template <typename Job>
__global__ void __launch_bounds__(kMostPollingThreads)
    xferplan_polling_copy(const PollingJob polling, const Job job) {
  constexpr std::uint32_t kNone = ~std::uint32_t{0};
  __shared__ std::uint32_t next;
  const GpuMemory memory;
  for (BlockLeader leader;;) {
    if (threadIdx.x == 0) {
      BlockLeader::Next step = BlockLeader::Next::wait;
      while (step == BlockLeader::Next::wait) {
        step = leader.step(memory, polling);
      }
      next = step == BlockLeader::Next::copy ? leader.slice() : kNone;
    }
    __syncthreads();
    const std::uint32_t slice = next;
    if (slice == kNone) {
      return;
    }
    copy_slice(memory, polling, job, slice, threadIdx.x, blockDim.x);
    __syncthreads();
    // By another warp, so that the leader claims the next slice while this waits for the stores to land.
    if (threadIdx.x == kWarpThreads) {
      BlockLeader::signal(memory, polling, slice);
    }
  }
}

template <typename Job>
cudaError_t launch_polling(PollingJob polling, Job job, cudaStream_t stream) {
  std::array<void*, 2> arguments{&polling, &job};
  void (*const kernel)(PollingJob, Job) = xferplan_polling_copy<Job>;
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), polling.blocks, polling.block_threads,
                          arguments.data(), 0, stream);
}

template <typename Job>
cudaError_t load_for() {
  cudaFuncAttributes unused{};
  const cudaError_t status = cudaFuncGetAttributes(&unused, xferplan_copy<Job>);
  return status != cudaSuccess ? status : cudaFuncGetAttributes(&unused, xferplan_polling_copy<Job>);
}

template <typename Job>
cudaError_t launch_for(Job job, std::size_t threads, cudaStream_t stream) {
  const std::size_t blocks = std::min((threads + kBlockThreads - 1) / kBlockThreads,
                                      job.crosses_link ? kMostBlocksOnLink : kMostBlocks);
  void* argument = &job;
  // Early releases of CUDA 12 take a kernel only as a plain address.
  void (*const kernel)(Job) = xferplan_copy<Job>;
  return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), static_cast<unsigned>(blocks), kBlockThreads,
                          &argument, 0, stream);
}

}  // namespace

cudaError_t load_kernels() {
  const cudaError_t status = load_for<StridedJob>();
  return status != cudaSuccess ? status : load_for<BatchJob>();
}

cudaError_t launch(const PollingJob& polling, const StridedJob& job, cudaStream_t stream) {
  return launch_polling(polling, job, stream);
}

cudaError_t launch(const PollingJob& polling, const BatchJob& job, cudaStream_t stream) {
  return launch_polling(polling, job, stream);
}

cudaError_t launch(const StridedJob& job, cudaStream_t stream) {
  return launch_for(job, job.range.end_item - job.range.first_item, stream);
}

cudaError_t launch(const BatchJob& job, cudaStream_t stream) {
  return launch_for(job, job.entries * job.team_threads, stream);
}

}  // namespace xferplan::detail
