#include "engine/device/cuda/entry_points.hpp"

#include "engine/device/cuda/status.hpp"

namespace xferplan::detail {
namespace {

/// Asks for a fixed version, since the signature depends on it. False if the driver lacks the function.
template <typename Function>
bool find(Function& function, const char* name, [[maybe_unused]] unsigned version,
          unsigned long long flags = cudaEnableLegacyStream) {
  void* address = nullptr;  // A missing function is reported as success, and leaves this null.
#if CUDART_VERSION >= 12050
  static_cast<void>(cudaGetDriverEntryPointByVersion(name, &address, version, flags, nullptr));
#else
  static_cast<void>(cudaGetDriverEntryPoint(name, &address, flags, nullptr));
#endif
  function = reinterpret_cast<Function>(address);
  return address != nullptr;
}

template <typename Function>
void require(Function& function, const char* name, unsigned long long flags = cudaEnableLegacyStream) {
  if (!find(function, name, 12000, flags)) {
    throw_cuda_error(cudaErrorInsufficientDriver, "use the GPU");
  }
}

}  // namespace

EntryPoints EntryPoints::fetch() {
  EntryPoints api;
  require(api.pointer_attributes, "cuPointerGetAttributes");
  require(api.device_get, "cuDeviceGet");
  require(api.device_name, "cuDeviceGetName");
  require(api.primary_retain, "cuDevicePrimaryCtxRetain");
  require(api.primary_state, "cuDevicePrimaryCtxGetState");
  require(api.context_current, "cuCtxGetCurrent");
  require(api.context_push, "cuCtxPushCurrent");
  require(api.context_pop, "cuCtxPopCurrent");
  require(api.context_id, "cuCtxGetId");
  require(api.event_destroy, "cuEventDestroy");
  require(api.stream_context, "cuStreamGetCtx");
  require(api.stream_memory_operations, "cuStreamBatchMemOp");
  require(api.copy_legacy, "cuMemcpy");
  require(api.copy_per_thread, "cuMemcpy", cudaEnablePerThreadDefaultStream);
  require(api.memory_access, "cuMemGetAccess");
  find(api.stream_green_context, "cuStreamGetGreenCtx", 12040);
  find(api.context_from_green, "cuCtxFromGreenCtx", 12040);
  return api;
}

CUcontext context_of(const EntryPoints& api, CUstream stream) {
  CUcontext context = nullptr;
  CUresult status = api.stream_context(stream, &context);
  // Drivers before CUDA 13 refuse cuStreamGetCtx for a green context's stream.
  if (void* green = nullptr; status == CUDA_ERROR_NOT_SUPPORTED && api.stream_green_context != nullptr &&
                             api.stream_green_context(stream, &green) == CUDA_SUCCESS && green != nullptr) {
    status = api.context_from_green(&context, green);
  }
  check(status, "query the stream");
  return context;
}

}  // namespace xferplan::detail
