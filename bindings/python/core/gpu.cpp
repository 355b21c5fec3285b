#include "bindings/python/core/gpu.hpp"

#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <memory>
#include <xferplan/error.hpp>

namespace xferplan::python::gpu {
namespace {

void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    const char* const remedy = status == cudaErrorStreamCaptureUnsupported
                                   ? "a graph can hold only copy_async()"
                                   : "if earlier GPU work caused this, fix that and restart the process";
    throw Error(ErrorCode::cuda, fmt::format("cannot {}: {}; {}", action, cudaGetErrorString(status), remedy),
                status);
  }
}

}  // namespace

void use(int device, const std::function<void()>& work) {
  int before = 0;
  check(cudaGetDevice(&before), "find the current GPU");
  const auto go_back = [](const int* previous) { cudaSetDevice(*previous); };
  const std::unique_ptr<int, decltype(go_back)> way_back(before != device ? &before : nullptr, go_back);
  if (way_back) {
    check(cudaSetDevice(device), "switch to the array's GPU");
  }
  work();
}

void* allocate(int device, std::size_t bytes) {
  void* memory = nullptr;
  use(device, [&] {
    const cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      throw Error(ErrorCode::out_of_memory,
                  fmt::format("GPU {} has no room for {} bytes; free some, or allocate the array with the "
                              "framework that holds the memory and use copy()",
                              device, bytes));
    }
    check(status, "allocate device memory");
  });
  return memory;
}

void free(int device, void* memory) noexcept {
  try {
    use(device, [&] {
      check(cudaDeviceSynchronize(), "wait for the GPU");
      cudaFree(memory);
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): what may be in use is better leaked.
  }
}

void order(const GpuStream& later, const GpuStream& earlier) {
  use(earlier.device, [&] {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
    check(cudaEventRecord(event, earlier.stream.handle()), "record an event");
    use(later.device, [&] { check(cudaStreamWaitEvent(later.stream.handle(), event), "order two streams"); });
  });
}

void synchronize(const GpuStream& stream) {
  use(stream.device, [&] { check(cudaStreamSynchronize(stream.stream.handle()), "finish the copy"); });
}

}  // namespace xferplan::python::gpu
