#include <algorithm>

#include "engine/device/cuda/kernels.hpp"
#include "engine/device/kernels/items.hpp"

namespace xferplan::detail {
namespace {

constexpr unsigned kBlockThreads = 256;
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
  // NOLINTEND(performance-no-int-to-ptr)
};

template <typename Job>
__global__ void __launch_bounds__(kBlockThreads) xferplan_copy(const Job job) {
  copy_items(GpuMemory{}, job, std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x,
             std::size_t{gridDim.x} * kBlockThreads);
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
  cudaFuncAttributes unused{};
  const cudaError_t status = cudaFuncGetAttributes(&unused, xferplan_copy<StridedJob>);
  return status != cudaSuccess ? status : cudaFuncGetAttributes(&unused, xferplan_copy<BatchJob>);
}

cudaError_t launch(const StridedJob& job, cudaStream_t stream) {
  return launch_for(job, job.end_item - job.first_item, stream);
}

cudaError_t launch(const BatchJob& job, cudaStream_t stream) {
  return launch_for(job, job.entries * job.team_threads, stream);
}

}  // namespace xferplan::detail
