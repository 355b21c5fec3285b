#include "slow_download_kernel.hpp"

namespace {

__global__ void step_each(std::uint32_t* values, std::size_t count, unsigned steps) {
  const std::size_t index = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) {
    values[index] = stepped(values[index], steps);
  }
}

}  // namespace

void queue_steps(std::uint32_t* values, std::size_t count, unsigned steps) {
  constexpr unsigned kBlock = 256;
  step_each<<<static_cast<unsigned>((count + kBlock - 1) / kBlock), kBlock>>>(values, count, steps);
}
