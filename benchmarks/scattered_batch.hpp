#pragma once

#include <random>
#include <span>
#include <vector>
#include <xferplan/plan.hpp>

#include "benchmarks/comparison.hpp"

namespace xferplan::bench {

/// A batch whose pieces have gaps between them, and lie in different random orders on the host and the
/// device.
class ScatteredBatch {
 public:
  /// Each piece starts at a multiple of `alignment`.
  ScatteredBatch(Direction direction, Memory memory, std::span<const std::size_t> sizes,
                 std::size_t alignment, std::mt19937& random);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// plan_and_copy_batch(), planning included. Each run stores its plan in `plan`.
  [[nodiscard]] Method by_xferplan(Plan& plan) const;
  /// cudaMemcpyBatchAsync, or a loop of cudaMemcpyAsync before CUDA 13 and where the batch call may fault the
  /// GPU.
  [[nodiscard]] Method by_cuda() const;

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
