#pragma once

#include <array>

#include "engine/staging/async/stream_queue.hpp"
#include "engine/copies/descriptor.hpp"

namespace xferplan::detail {

/// A stream takes about 1020 operations before queuing blocks.
inline constexpr std::size_t kQueueOperations = 1000;

/// Queues copies in the application's own streams, behind gates that workers open. Safe from many threads.
/// The stager's CUDA context must be current in every call.
class Dispatcher : Immovable {
 public:
  Dispatcher(Driver& driver, Stager& stager, std::uint64_t context_id)
      : driver_(driver), stager_(stager), pulse_(std::make_shared<Pulse>(driver, context_id)) {}
  ~Dispatcher() { stager_.workers().stop(); }

  /// Queues a plan that uses the ring or a table, cut to what can be had now. Null if that is too little.
  /// If it throws, the stream and the workers have finished with the caller's memory.
  [[nodiscard]] std::shared_ptr<Job> queue(const Cargo& cargo, Plan& plan, Ring::Lease table,
                                           StreamHandle stream, bool timed);

  /// Waits until every job has ended.
  void finish() noexcept;

 private:
  [[nodiscard]] std::size_t operations_in(std::uint64_t stream_id);
  [[nodiscard]] Track* board(std::uint64_t stream_id, Fallback& lack);
  [[nodiscard]] std::shared_ptr<const Ring::Lease> slots_for(Plan& plan, Track& track);
  void queue_gated(const Job& job, DeviceSide& device, const Lane& lane, StreamHandle stream);
  void call_off(Job& job, StreamHandle stream) noexcept;

  Driver& driver_;
  Stager& stager_;
  const std::shared_ptr<Pulse> pulse_;
  std::array<Track, kLanes> tracks_;  ///< By lane.
};

}  // namespace xferplan::detail
