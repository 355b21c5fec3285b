#pragma once

#include <array>

#include "engine/copies/descriptor.hpp"
#include "engine/staging/async/stream_queue.hpp"

namespace xferplan::detail {

/// A stream takes about 1020 operations before queuing blocks.
inline constexpr std::size_t kQueueOperations = 1000;

/// Queues copies in the application's own streams, behind gates that workers open. Safe from many threads.
/// The stager's CUDA context must be current in every call.
class Dispatcher : Immovable {
 public:
  Dispatcher(Driver& driver, Stager& stager, std::uint64_t context_id)
      : driver_(driver), stager_(stager), health_(std::make_shared<ContextHealth>(driver, context_id)) {}
  ~Dispatcher() { stager_.workers().stop(); }

  /// Queues a plan that uses the ring or a table, cut to what can be had now. Null if that is too little.
  /// If it throws, the stream and the workers have finished with the caller's memory.
  [[nodiscard]] std::shared_ptr<Job> queue(const CopyDescriptor& descriptor, Plan& plan, Ring::Lease table,
                                           StreamHandle stream, bool timed);

  /// Waits until every job has ended.
  void finish() noexcept;

 private:
  [[nodiscard]] std::size_t operations_in(std::uint64_t stream_id);
  [[nodiscard]] StreamQueue* claim(std::uint64_t stream_id, Fallback& lack);
  [[nodiscard]] std::shared_ptr<const Ring::Lease> slots_for(Plan& plan, StreamQueue& queue);
  void queue_gated(const Job& job, DeviceSide& device, const Channel& channel, StreamHandle stream);
  void cancel(Job& job, StreamHandle stream) noexcept;

  Driver& driver_;
  Stager& stager_;
  const std::shared_ptr<ContextHealth> health_;
  std::array<StreamQueue, kChannels> queues_;  ///< By channel.
};

}  // namespace xferplan::detail
