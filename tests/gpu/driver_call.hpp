#pragma once

#include <cuda.h>

#include <string>

#include "tests/gpu/must.hpp"

namespace xferplan::test {

/// Calls a function of the driver, which the tests must start without. Throws unless it succeeds.
template <typename Function, typename... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* address = nullptr;
#if CUDART_VERSION >= 12050
  must(cudaGetDriverEntryPointByVersion(name, &address, CUDART_VERSION, cudaEnableDefault, nullptr));
#else
  must(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, nullptr));
#endif
  // NOLINTNEXTLINE(clang-diagnostic-sign-conversion): callers pass flags as a plain 0.
  const CUresult status = reinterpret_cast<Function*>(address)(arguments...);
  if (status != CUDA_SUCCESS) {
    throw std::runtime_error(name + (" failed with " + std::to_string(status)));
  }
}

}  // namespace xferplan::test

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): only a macro can give both the name and the type.
#define CALL_DRIVER(function, ...) xferplan::test::call_driver<decltype(function)>(#function, __VA_ARGS__)
