#pragma once

#include <cuda_runtime_api.h>

namespace xferplan::bench {

/// Queues a kernel of one thread that holds the stream for so long.
[[nodiscard]] cudaError_t queue_busy_kernel(double seconds, cudaStream_t stream);
/// Queues a kernel that takes every thread of every multiprocessor for so long.
[[nodiscard]] cudaError_t queue_filling_kernel(double seconds, cudaStream_t stream);

}  // namespace xferplan::bench
