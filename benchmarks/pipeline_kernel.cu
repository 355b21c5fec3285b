#include "benchmarks/pipeline_kernel.hpp"

namespace xferplan::bench {
namespace {

constexpr unsigned kBlockThreads = 256;

__global__ void hash_words(std::uint32_t* output, const std::uint32_t* input, std::size_t words,
                           unsigned rounds) {
  if (const std::size_t index = std::size_t{blockIdx.x} * kBlockThreads + threadIdx.x; index < words) {
    std::uint32_t word = input[index];
    for (unsigned round = 0; round < rounds; ++round) {
      word = hash_round(word);
    }
    output[index] = word;
  }
}

}  // namespace

cudaError_t queue_hashing(void* output, const void* input, std::size_t bytes, unsigned rounds,
                          cudaStream_t stream) {
  std::size_t words = bytes / sizeof(std::uint32_t);
  void* arguments[] = {&output, &input, &words, &rounds};
  const auto blocks = static_cast<unsigned>((words + kBlockThreads - 1) / kBlockThreads);
  return cudaLaunchKernel(reinterpret_cast<const void*>(hash_words), blocks, kBlockThreads, arguments, 0,
                          stream);
}

}  // namespace xferplan::bench
