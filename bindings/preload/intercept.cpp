// Decides who makes a copy. xferplan takes only copies that CUDA would accept and would block on. If xferplan
// refuses or fails, the call is repeated in the program's runtime, which reports errors as usual.

#include "bindings/preload/intercept.hpp"

#include <optional>

#include "bindings/preload/counting.hpp"
#include "bindings/preload/libraries.hpp"

namespace xferplan::preload {
namespace {

/// Behind a busy stream, driver 580 returns at once from a pageable upload of 2 MiB, and blocks on one of 3
/// MiB.
constexpr std::size_t kUploadsWaitFromBytes = std::size_t{3} << 20;

/// The largest pitch that CUDA accepts. With the row count bounded likewise, no extent overflows.
constexpr std::size_t kLargestPitch = INT32_MAX;

enum class Space : std::uint8_t { unpinned, pinned, device, managed };

Space space_of(const Driver& cuda, const void* pointer) {
  unsigned type = 0;
  unsigned managed = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, names.size()> values{&type, &managed};
  if (cuda.pointer_attributes(names.size(), names.data(), values.data(),
                              reinterpret_cast<CUdeviceptr>(pointer)) != CUDA_SUCCESS ||
      type == 0) {
    return Space::unpinned;
  }
  const Space unmanaged = type == CU_MEMORYTYPE_HOST ? Space::pinned : Space::device;
  return managed != 0 ? Space::managed : unmanaged;
}

Traits traits_of(const Driver& cuda, const Call& call) {
  const Space dst = space_of(cuda, call.dst);
  const Space src = space_of(cuda, call.src);
  Traits copy{.bytes = call.bytes()};
  if (dst >= Space::device) {
    copy.direction = src >= Space::device ? XFERPLAN_DIRECTION_DEVICE : XFERPLAN_DIRECTION_UP;
    copy.host = call.src;
  } else if (src >= Space::device) {
    copy.direction = XFERPLAN_DIRECTION_DOWN;
    copy.host = call.dst;
  }
  if (dst == Space::managed || src == Space::managed) {
    copy.memory = XFERPLAN_MEMORY_MANAGED;
  } else if (dst == Space::pinned || src == Space::pinned) {
    copy.memory = XFERPLAN_MEMORY_PINNED;
  }
  return copy;
}

/// Whether the copy is large, pageable, and beyond doubt one that CUDA accepts.
bool is_candidate(const Call& call, const Traits& copy) {
  if (copy.bytes < kLargeBytes || !copy.crosses_link() || copy.memory != XFERPLAN_MEMORY_PAGEABLE) {
    return false;
  }
  const bool up = copy.direction == XFERPLAN_DIRECTION_UP;
  if (call.kind != cudaMemcpyDefault && call.kind != (up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost)) {
    return false;
  }
  return !call.is_rectangle() || (call.width <= std::min(call.dst_pitch, call.src_pitch) &&
                                  std::max({call.dst_pitch, call.src_pitch, call.rows}) <= kLargestPitch);
}

/// Whether CUDA's own call waits for the stream's earlier work.
bool cuda_waits(const Call& call, const Traits& copy) {
  if (!copy.crosses_link() || copy.memory == XFERPLAN_MEMORY_MANAGED || copy.bytes == 0) {
    return false;
  }
  const bool cannot_queue = copy.direction == XFERPLAN_DIRECTION_DOWN || copy.bytes >= kUploadsWaitFromBytes;
  return !call.is_async() || (copy.memory != XFERPLAN_MEMORY_PINNED && cannot_queue);
}

/// Whether work in the stream runs, and is not recorded in a graph or refused.
bool is_live(const Driver& cuda, const Call& call, cudaStream_t stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult status = cuda.is_capturing(stream, &capture);
  if (status == CUDA_ERROR_INVALID_CONTEXT) {
    // A new thread gets its context from its first call to the runtime, which the copy would have been.
    // Asking about any stream but the copy's own could create one, which may wait for running kernels.
    cudaStreamCaptureStatus unused{};
    call.runtime->is_capturing(call.named_stream(), &unused);
    status = cuda.is_capturing(stream, &capture);
  }
  return status == CUDA_SUCCESS && capture == CU_STREAM_CAPTURE_STATUS_NONE;
}

/// An empty stream may still have to wait for the legacy one.
bool has_nothing_to_wait_for(const Driver& cuda, const Call& call) {
  return cuda.query(call.named_stream()) == CUDA_SUCCESS && is_live(cuda, call, cudaStreamLegacy) &&
         cuda.query(cudaStreamLegacy) == CUDA_SUCCESS;
}

std::optional<xferplan_plan> plan_for(const Xferplan& xferplan, const Call& call) {
  xferplan_request request{};
  request.struct_size = sizeof request;
  const std::size_t shorter_side = (call.rows - 1) * std::min(call.dst_pitch, call.src_pitch) + call.width;
  if (xferplan.examine(call.dst, call.src, shorter_side, &request) != XFERPLAN_OK) {
    return std::nullopt;
  }
  request.bytes = call.bytes();
  request.copy_engines_only = 1;
  if (call.is_rectangle()) {
    request.piece_bytes = call.width;
    request.dst_pitch = call.dst_pitch;
    request.src_pitch = call.src_pitch;
  }
  xferplan_plan plan{};
  plan.struct_size = sizeof plan;
  return xferplan.choose_plan(nullptr, &request, &plan) == XFERPLAN_OK ? std::optional(plan) : std::nullopt;
}

bool copy_through(const Xferplan& xferplan, const Call& call) {
  xferplan_options options{};
  options.struct_size = sizeof options;
  // A kernel would wait for a free multiprocessor, which CUDA's copy does not.
  options.copy_engines_only = 1;
  return (call.is_rectangle()
              ? xferplan.copy_2d(call.dst, call.dst_pitch, call.src, call.src_pitch, call.width, call.rows,
                                 call.named_stream(), &options, nullptr)
              : xferplan.copy(call.dst, call.src, call.width, call.named_stream(), &options, nullptr)) ==
         XFERPLAN_OK;
}

/// The outcome of examining a call, before it is forwarded or replaced.
struct Attempt {
  std::optional<xferplan_plan> plan;
  bool taken = false;  ///< By xferplan, unless the run only observes.
  Times times;
};

Attempt attempt(const Driver& cuda, const Call& call, const Traits& copy) {
  const bool candidate = is_candidate(call, copy);
  const bool waits = cuda_waits(call, copy);
  const bool times_wait = waits && mode() != Mode::plain;
  Attempt result;
  if ((!candidate && !times_wait) || !is_live(cuda, call, call.named_stream())) {
    result.times.asked = result.times.begun = now_ns();
    return result;
  }
  // Otherwise, waiting for this stream would spoil a graph that another one is capturing.
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuda.exchange_capture_mode(&capture_mode);
  const Xferplan* xferplan = candidate ? library() : nullptr;
  if (xferplan != nullptr) {
    result.plan = plan_for(*xferplan, call);
    result.taken = result.plan && result.plan->route != XFERPLAN_ROUTE_DIRECT &&
                   (waits || has_nothing_to_wait_for(cuda, call));
  }
  result.times.asked = result.times.begun = now_ns();
  if (times_wait) {
    cuda.synchronize(call.named_stream());
    result.times.begun = now_ns();
  }
  if (result.taken && mode() != Mode::observe) {
    result.taken = copy_through(*xferplan, call);
  }
  cuda.exchange_capture_mode(&capture_mode);
  return result;
}

cudaError_t examine_and_copy(const Driver& cuda, const Call& call) {
  Traits copy = traits_of(cuda, call);
  auto [plan, taken, times] = attempt(cuda, call, copy);
  const cudaError_t status = taken && mode() != Mode::observe ? cudaSuccess : call.forward();
  if (mode() != Mode::plain && status == cudaSuccess) {
    times.ended = now_ns();
    copy.memory = plan ? plan->memory : copy.memory;
    count(copy, times, plan ? &*plan : nullptr, taken);
  }
  return status;
}

}  // namespace

cudaError_t intercept(const Call& call) {
  if (call.runtime == nullptr) {
    return cudaErrorSharedObjectSymbolNotFound;
  }
  // Read first, so that processes do not contend for the cache line.
  if (Tally& shared = tally(); !shared.caught_a_call) {
    shared.caught_a_call = true;
  }
  const Mode run = mode();
  const Driver* cuda =
      run == Mode::off || (run == Mode::plain && call.bytes() < kLargeBytes) ? nullptr : driver();
  return cuda != nullptr ? examine_and_copy(*cuda, call) : call.forward();
}

}  // namespace xferplan::preload
