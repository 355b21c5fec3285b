#pragma once

#include <cuda_runtime_api.h>

#include "base/immovable.hpp"

namespace xferplan::detail {

/// Lets this thread wait, query and pin while another captures a graph. In CUDA's default mode those calls
/// fail, and spoil the capture.
class RelaxedCapture : Immovable {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace xferplan::detail
