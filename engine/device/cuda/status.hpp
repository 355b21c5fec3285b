#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <string>

namespace xferplan::detail {

/// Why the library cannot use the driver, and what to do. Versions are as CUDART_VERSION; 0 is no driver.
[[nodiscard]] std::string describe_driver_mismatch(int built_with, int driver_supports);

/// Throws the Error for a failed call. `action` completes "cannot ...".
[[noreturn]] void throw_cuda_error(cudaError_t status, const char* action);

inline void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    throw_cuda_error(status, action);
  }
}

/// The driver numbers its errors as the runtime does.
inline void check(CUresult status, const char* action) { check(static_cast<cudaError_t>(status), action); }

}  // namespace xferplan::detail
