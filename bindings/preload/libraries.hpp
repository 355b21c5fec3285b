#pragma once

#include <cuda.h>
#include <xferplan.h>

// Loaded when a copy first needs them, so that a process without copies pays for neither.

namespace xferplan::preload {

/// Queries go to the driver API, where a failure does not set the runtime's last error.
struct Driver {
  decltype(&cuPointerGetAttributes) pointer_attributes;
  decltype(&cuStreamIsCapturing) is_capturing;
  decltype(&cuStreamQuery) query;
  decltype(&cuStreamSynchronize) synchronize;
  decltype(&cuThreadExchangeStreamCaptureMode) exchange_capture_mode;
};

struct Xferplan {
  decltype(&xferplan_examine) examine;
  decltype(&xferplan_choose_plan) choose_plan;
  decltype(&xferplan_copy) copy;
  decltype(&xferplan_copy_2d) copy_2d;
  decltype(&xferplan_error_message) error_message;
};

/// Null if there is none.
[[nodiscard]] const Driver* driver();

/// Null if it cannot start, in a child forked after it started, and once the process is exiting.
[[nodiscard]] const Xferplan* library();

}  // namespace xferplan::preload
