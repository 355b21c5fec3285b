// The driver, and xferplan's C functions. An address or a stream is a number that says what it is: harness.py
// has the same numbers.

#include <cuda.h>
#include <unistd.h>
#include <xferplan.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace {

enum class Region : size_t { pageable = 1, pinned, device, managed, untouched, refused, planned_direct };
enum class Stream : size_t { busy = 32, capturing = 48, destroyed = 64 };

size_t number(const void* pointer) { return reinterpret_cast<size_t>(pointer); }
Region region_of(size_t address) { return static_cast<Region>(address >> 40); }
bool is(CUstream stream, Stream state) { return number(stream) == static_cast<size_t>(state); }

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
thread_local bool plans_direct = false;

}  // namespace

// NOLINTBEGIN(readability-*): the signatures are given.

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values,
                                CUdeviceptr address) {
  const Region region = region_of(address);
  const bool on_device = region == Region::device || region == Region::managed;
  const unsigned host_type = region == Region::pinned ? unsigned{CU_MEMORYTYPE_HOST} : 0;
  const unsigned type = on_device ? unsigned{CU_MEMORYTYPE_DEVICE} : host_type;
  for (unsigned index = 0; index < count; ++index) {
    *static_cast<unsigned*>(values[index]) = names[index] == CU_POINTER_ATTRIBUTE_IS_MANAGED
                                                 ? static_cast<unsigned>(region == Region::managed)
                                                 : type;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = is(stream, Stream::capturing) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return is(stream, Stream::destroyed) ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  if (is(stream, Stream::capturing) || capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) {
    std::abort();  // It would spoil a capture.
  }
  return is(stream, Stream::busy) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  if (cuStreamQuery(stream) != CUDA_SUCCESS) {
    dprintf(STDOUT_FILENO, "driver waits\n");
    usleep(200'000);
  }
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

const char* xferplan_error_message() { return std::getenv("FAKE_FAILURE"); }  // NOLINT(concurrency-mt-unsafe)

int32_t xferplan_examine(const void* dst, const void* src, size_t, xferplan_request* request) {
  const Region host = region_of(number(region_of(number(dst)) == Region::device ? src : dst));
  request->memory = host == Region::untouched ? XFERPLAN_MEMORY_UNTOUCHED : XFERPLAN_MEMORY_PAGEABLE;
  plans_direct = host == Region::planned_direct;
  return XFERPLAN_OK;
}

int32_t xferplan_choose_plan(const xferplan_planner*, const xferplan_request* request, xferplan_plan* plan) {
  plan->route = plans_direct ? XFERPLAN_ROUTE_DIRECT : XFERPLAN_ROUTE_STAGED;
  plan->memory = request->memory;
  plan->predicted_seconds = 1e-9;
  plan->pin_pays_from_copy = 5;
  return xferplan_error_message() != nullptr ? XFERPLAN_ERROR_BAD_PROFILE : XFERPLAN_OK;
}

int32_t xferplan_copy_2d(void* dst, size_t dst_pitch, const void* src, size_t src_pitch, size_t width,
                         size_t rows, void* stream, const xferplan_options* options, xferplan_plan*) {
  dprintf(STDOUT_FILENO, "xferplan %zu %zu %zu %zu %zu %zu %zu\n", number(dst), dst_pitch, number(src),
          src_pitch, width, rows, number(stream));
  return region_of(number(src)) == Region::refused || options->copy_engines_only == 0 ? XFERPLAN_ERROR_CUDA
                                                                                      : XFERPLAN_OK;
}

int32_t xferplan_copy(void* dst, const void* src, size_t bytes, void* stream, const xferplan_options* options,
                      xferplan_plan* ran) {
  return xferplan_copy_2d(dst, 0, src, 0, bytes, 1, stream, options, ran);
}

// NOLINTEND(readability-*)
