#include "benchmarks/scattered_batch.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <xferplan/copy_shapes.hpp>

#include "benchmarks/buffers.hpp"
#include "engine/device/driver.hpp"

namespace xferplan::bench {
namespace {

/// The batch call refuses the legacy stream, so both methods get this one.
cudaStream_t created_stream() {
  static cudaStream_t stream = [] {
    cudaStream_t created = nullptr;
    check(cudaStreamCreate(&created));
    return created;
  }();
  return stream;
}

void queue_by_cuda(std::span<void* const> destinations, std::span<const void* const> sources,
                   std::span<const std::size_t> sizes, [[maybe_unused]] bool one_by_one) {
#if CUDART_VERSION >= 13000
  if (!one_by_one) {
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    check(cudaMemcpyBatchAsync(destinations.data(), sources.data(), sizes.data(), sizes.size(), &attributes,
                               std::array<std::size_t, 1>{}.data(), 1, created_stream()));
    return;
  }
#endif
  for (std::size_t piece = 0; piece < sizes.size(); ++piece) {
    check(cudaMemcpyAsync(destinations[piece], sources[piece], sizes[piece], cudaMemcpyDefault,
                          created_stream()));
  }
}

}  // namespace

ScatteredBatch::ScatteredBatch(Direction direction, Memory memory, std::span<const std::size_t> sizes,
                               std::size_t alignment, std::mt19937& random)
    : direction_(direction),
      memory_(memory),
      sizes_(sizes.begin(), sizes.end()),
      bytes_(std::reduce(sizes.begin(), sizes.end())) {
  std::vector<std::size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  for (std::vector<std::size_t>* offsets : {&host_offsets_, &device_offsets_}) {
    std::shuffle(order.begin(), order.end(), random);
    offsets->resize(sizes.size());
    extent_ = 0;
    for (const std::size_t piece : order) {
      (*offsets)[piece] = extent_;
      extent_ += detail::round_up(2 * sizes[piece] + 1, alignment);
    }
  }
}

std::vector<Copy> ScatteredBatch::in_cold_buffers() const {
  std::byte* const device = device_memory(2 * extent_);
  std::byte* const host = direction_ == Direction::device ? device + extent_ : cold_host(memory_, extent_);
  std::vector<Copy> copies(sizes_.size());
  for (std::size_t piece = 0; piece < copies.size(); ++piece) {
    std::byte* const on_host = host + host_offsets_[piece];
    std::byte* const on_device = device + device_offsets_[piece];
    copies[piece] = direction_ == Direction::up ? Copy{on_device, on_host, sizes_[piece]}
                                                : Copy{on_host, on_device, sizes_[piece]};
  }
  return copies;
}

Method ScatteredBatch::by_xferplan(Plan& plan) const {
  return {"xferplan", [this, &plan] {
            const std::vector<Copy> copies = in_cold_buffers();
            return time_through_sync([&] { plan = plan_and_copy_batch(copies, created_stream()); },
                                     created_stream());
          }};
}

bool ScatteredBatch::may_fault_batch_call() const {
  using detail::Capabilities;
  return memory_ != Memory::pinned && direction_ != Direction::device &&
         std::ranges::adjacent_find(sizes_, std::not_equal_to()) != sizes_.end() &&
         (sizes_.size() > Capabilities{}.most_unpinned_batch_pieces ||
          bytes_ > Capabilities{}.most_unpinned_batch_bytes);
}

Method ScatteredBatch::by_cuda() const {
  return {"cuda", [this, one_by_one = may_fault_batch_call()] {
            std::vector<void*> destinations;
            std::vector<const void*> sources;
            for (const Copy& copy : in_cold_buffers()) {
              destinations.push_back(copy.dst);
              sources.push_back(copy.src);
            }
            return time_through_sync([&] { queue_by_cuda(destinations, sources, sizes_, one_by_one); },
                                     created_stream());
          }};
}

}  // namespace xferplan::bench
