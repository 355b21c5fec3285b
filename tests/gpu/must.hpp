#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

namespace xferplan::test {

/// For the tests' own CUDA calls.
inline void must(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(status));
  }
}

}  // namespace xferplan::test
