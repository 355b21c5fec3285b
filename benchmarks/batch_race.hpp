#pragma once

#include <random>
#include <span>
#include <vector>
#include <xferplan/plan.hpp>

#include "benchmarks/race.hpp"

namespace xferplan::bench {

/// Pieces that lie apart, in one random order on the host and another on the device.
class Scattered {
 public:
  /// Each piece starts at a multiple of `alignment`.
  Scattered(Direction direction, Memory memory, std::span<const std::size_t> sizes, std::size_t alignment,
            std::mt19937& random);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// plan_and_copy_batch(), planning included. It stores each plan.
  [[nodiscard]] Contender ours(Plan& plan) const;
  /// cudaMemcpyBatchAsync. A loop before CUDA 13, and where that call may fault the GPU.
  [[nodiscard]] Contender cudas() const;

 private:
  [[nodiscard]] std::vector<Copy> in_cold_buffers() const;
  [[nodiscard]] bool may_fault_batch_call() const;

  Direction direction_;
  Memory memory_;
  std::vector<std::size_t> sizes_;
  std::vector<std::size_t> host_offsets_;
  std::vector<std::size_t> device_offsets_;
  std::size_t bytes_ = 0;
  std::size_t extent_ = 0;
};

}  // namespace xferplan::bench
