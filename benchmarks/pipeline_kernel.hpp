#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace xferplan::bench {

/// One round. Each needs the one before, and they cannot be folded into fewer.
__host__ __device__ constexpr std::uint32_t stir(std::uint32_t word) {
  return (word ^ (word >> 15)) * 0x2c1b3c6dU;
}

/// Stirs every word so many times, on the whole GPU: unlike a kernel that only waits, two of these take twice
/// as long as one.
[[nodiscard]] cudaError_t queue_stirring(void* output, const void* input, std::size_t bytes, unsigned rounds,
                                         cudaStream_t stream);

}  // namespace xferplan::bench
