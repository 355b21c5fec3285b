#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace xferplan::bench {

/// Each round depends on the one before, so the compiler cannot merge rounds.
__host__ __device__ constexpr std::uint32_t hash_round(std::uint32_t word) {
  return (word ^ (word >> 15)) * 0x2c1b3c6dU;
}

/// Applies hash_round() `rounds` times to every word. It occupies the whole GPU, so two launches cannot
/// overlap as two kernels that only wait would.
[[nodiscard]] cudaError_t queue_hashing(void* output, const void* input, std::size_t bytes, unsigned rounds,
                                        cudaStream_t stream);

}  // namespace xferplan::bench
