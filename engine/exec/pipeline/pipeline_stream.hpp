#pragma once

#include <memory>

#include "engine/staging/scratch_pool.hpp"
#include "engine/staging/stream_pool.hpp"
#include "planner/cost/budget.hpp"

namespace xferplan::detail {

/// A stream, with device buffers for one chunk. Stream order keeps successive chunks from overlapping in
/// them.
class PipelineStream : Immovable {
 public:
  /// Throws Error.
  PipelineStream(Driver& driver, ScratchPool& scratch, StreamPool& streams, std::size_t input_bytes,
                 std::size_t result_bytes)
      : driver_(driver),
        input_(take(scratch, input_bytes)),
        results_(result_bytes > 0 ? take(scratch, result_bytes) : nullptr),
        stream_(streams, 1) {
    if (stream_.streams().empty()) {
      stream_.add_new();
    }
  }
  ~PipelineStream() { drain(driver_, stream()); }

  [[nodiscard]] std::byte* input() const { return input_.get(); }
  [[nodiscard]] std::byte* results() const { return results_.get(); }
  [[nodiscard]] StreamHandle stream() const { return stream_.streams().front(); }

 private:
  [[nodiscard]] std::shared_ptr<std::byte> take(ScratchPool& scratch, std::size_t bytes) const {
    // The pool keeps its buffers, so always asking for the largest size lets later pipelines reuse them.
    if (std::shared_ptr<std::byte> pooled = scratch.take(kMaxChunkBytes)) {
      return pooled;
    }
    const auto own = std::make_shared<DeviceBuffer>(driver_, bytes);
    return {own, own->data()};
  }

  Driver& driver_;
  std::shared_ptr<std::byte> input_;
  std::shared_ptr<std::byte> results_;
  StreamPool::Lease stream_;
};

}  // namespace xferplan::detail
