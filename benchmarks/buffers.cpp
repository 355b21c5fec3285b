#include "benchmarks/buffers.hpp"

#include <map>

#include "base/size_text.hpp"
#include "calibrate/fixture/cold_pool.hpp"

namespace xferplan::bench {

using detail::ColdPool;

std::byte* cold_host(Memory memory, std::size_t bytes) {
  // Leaked, because CUDA may not be called from static destructors.
  static auto* const pools = new std::map<Memory, std::optional<ColdPool>>;
  std::optional<ColdPool>& pool = (*pools)[memory];
  if (!pool || pool->bytes() < bytes) {
    pool.emplace(detail::system_driver(), memory, std::max(bytes, ColdPool::kColdBytes));
  }
  return pool->take(bytes);
}

std::byte* device_memory(std::size_t bytes) {
  static void* memory = nullptr;
  static std::size_t capacity = 0;
  if (capacity < bytes) {
    check(cudaFree(std::exchange(memory, nullptr)));
    capacity = 0;
    check(cudaMalloc(&memory, std::max(bytes, ColdPool::kColdBytes)));
    capacity = std::max(bytes, ColdPool::kColdBytes);
    check(cudaMemset(memory, 0xa5, capacity));
    check(cudaDeviceSynchronize());
  }
  return static_cast<std::byte*>(memory);
}

Method copier(std::string name, Direction direction, Memory memory, std::size_t extent, CopyCall copy) {
  return {std::move(name), [=, copy = std::move(copy)] {
            std::byte* const device = device_memory(direction == Direction::device ? 2 * extent : extent);
            std::byte* const other =
                direction == Direction::device ? device + extent : cold_host(memory, extent);
            return time_through_sync(
                [&] { direction == Direction::up ? copy(device, other) : copy(other, device); });
          }};
}

Method cuda_copier(std::string name, Direction direction, Memory memory, std::size_t bytes) {
  return copier(std::move(name), direction, memory, bytes, [bytes](std::byte* dst, const std::byte* src) {
    check(cudaMemcpy(dst, src, bytes, cudaMemcpyDefault));
  });
}

std::string size_name(std::size_t bytes) {
  std::string name = detail::format_size(bytes);
  std::erase(name, ' ');
  return name;
}

}  // namespace xferplan::bench
