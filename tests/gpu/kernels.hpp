#pragma once

#include <cuda_runtime_api.h>

namespace xferplan::test {

/// What the host and a holding kernel tell each other, in pinned memory.
struct Latch {
  volatile bool released = false;
  volatile bool expired = false;
};

/// Queues a kernel of one thread that runs until the latch is released, or for so long. The latch may be
/// null.
[[nodiscard]] cudaError_t queue_holding_kernel(Latch* latch, double seconds, cudaStream_t stream);

/// The same on every thread of every multiprocessor.
[[nodiscard]] cudaError_t queue_filling_kernel(Latch* latch, double seconds, cudaStream_t stream);

/// Queues a kernel that writes there. With null it faults, which ends the context.
[[nodiscard]] cudaError_t queue_writing_kernel(int* target, cudaStream_t stream);

/// Queues a kernel that does nothing. The first few calls each launch one that CUDA has yet to load.
[[nodiscard]] cudaError_t queue_unloaded_kernel(cudaStream_t stream);

}  // namespace xferplan::test
