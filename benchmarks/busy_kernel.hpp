#pragma once

#include <cuda_runtime_api.h>

namespace xferplan::bench {

/// Queues a kernel of one thread that keeps the stream busy for `seconds`.
[[nodiscard]] cudaError_t queue_busy_kernel(double seconds, cudaStream_t stream);
/// Queues a kernel that occupies every thread of every multiprocessor for `seconds`.
[[nodiscard]] cudaError_t queue_filling_kernel(double seconds, cudaStream_t stream);

}  // namespace xferplan::bench
