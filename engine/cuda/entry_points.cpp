#include "engine/cuda/entry_points.hpp"

#include "engine/cuda/status.hpp"

namespace xferplan::detail {
namespace {

/// A function's signature depends on the version asked for, so that is fixed.
[[maybe_unused]] constexpr unsigned kVersion = 12000;

template <typename Function>
void fetch(Function& function, const char* name, unsigned long long flags = cudaEnableLegacyStream) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion(name, &address, kVersion, flags, nullptr), "use the GPU");
#else
  check(cudaGetDriverEntryPoint(name, &address, flags, nullptr), "use the GPU");
#endif
  // A missing function is reported as success.
  if (address == nullptr) {
    throw_cuda_error(cudaErrorInsufficientDriver, "use the GPU");
  }
  function = reinterpret_cast<Function>(address);
}

}  // namespace

EntryPoints::EntryPoints() {
  fetch(pointer_attributes, "cuPointerGetAttributes");
  fetch(device_get, "cuDeviceGet");
  fetch(device_name, "cuDeviceGetName");
  fetch(primary_retain, "cuDevicePrimaryCtxRetain");
  fetch(primary_state, "cuDevicePrimaryCtxGetState");
  fetch(context_current, "cuCtxGetCurrent");
  fetch(context_push, "cuCtxPushCurrent");
  fetch(context_pop, "cuCtxPopCurrent");
  fetch(context_id, "cuCtxGetId");
  fetch(event_destroy, "cuEventDestroy");
  fetch(stream_context, "cuStreamGetCtx");
  fetch(stream_memory_operations, "cuStreamBatchMemOp");
  fetch(copy_legacy, "cuMemcpy");
  fetch(copy_per_thread, "cuMemcpy", cudaEnablePerThreadDefaultStream);
}

}  // namespace xferplan::detail
