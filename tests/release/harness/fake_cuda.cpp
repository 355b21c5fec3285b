// Starts the fake device, and gives the programs the CUDA calls that they make themselves.

#include <cuda_runtime_api.h>

#include "tests/support/fake_driver.hpp"

namespace {

/// Never destroyed, like the shared contexts that use it.
xferplan::test::FakeDriver& fake() {
  static const auto* const gpus = new xferplan::test::FakeGpus(xferplan::test::Mode::threaded);
  return **gpus;
}

[[gnu::constructor]] void start() { fake(); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  *memory = fake().allocate(bytes);
  return cudaSuccess;
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = fake().streams().create(0, true);
  return cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
