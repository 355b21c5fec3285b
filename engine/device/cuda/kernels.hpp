#pragma once

#include <cuda_runtime_api.h>

#include "engine/device/kernels/jobs.hpp"
#include "engine/device/kernels/polling_job.hpp"

namespace xferplan::detail {

/// Loads the kernels into the current context, which their first launch would otherwise do.
[[nodiscard]] cudaError_t load_kernels();

[[nodiscard]] cudaError_t launch(const StridedJob& job, cudaStream_t stream);
[[nodiscard]] cudaError_t launch(const BatchJob& job, cudaStream_t stream);
[[nodiscard]] cudaError_t launch(const PollingJob& polling, const StridedJob& job, cudaStream_t stream);
[[nodiscard]] cudaError_t launch(const PollingJob& polling, const BatchJob& job, cudaStream_t stream);

}  // namespace xferplan::detail
