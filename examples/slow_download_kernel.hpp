#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

/// A xorshift generator's state after that many steps.
__host__ __device__ inline std::uint32_t stepped(std::uint32_t state, unsigned steps) {
  for (unsigned step = 0; step < steps; ++step) {
    state ^= state << 13U;
    state ^= state >> 17U;
    state ^= state << 5U;
  }
  return state;
}

/// Queues a kernel that steps each value, in the default stream.
void queue_steps(std::uint32_t* values, std::size_t count, unsigned steps);
