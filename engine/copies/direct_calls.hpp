#pragma once

#include <span>
#include <xferplan/error.hpp>

#include "engine/copies/endpoints.hpp"

namespace xferplan::detail {

/// Queues copies with CUDA's own calls, within the driver's limits: it uses the Peer calls where needed,
/// bounds each batch call, and splits a copy that crosses the end of a registration.
class DirectCalls {
 public:
  /// `ends` describes every copy that it will be given.
  DirectCalls(Driver& driver, const Endpoints& ends, StreamHandle stream);
  /// For copies of pinned and device memory that need no Peer call.
  DirectCalls(Driver& driver, StreamHandle stream) : driver_(driver), stream_(stream) {}

  void queue(const Copy& copy) const;
  void queue(const Box& box) const;
  /// No piece may be empty.
  void queue(std::span<const Copy> pieces) const;

 private:
  [[nodiscard]] bool suits_batch_call(std::span<const Copy> pieces) const;
  void queue_singly(std::span<const Copy> pieces) const;
  /// How many of the bytes lie before the end of the registration in which they start, if they start in one.
  [[nodiscard]] std::size_t before_registration_ends(const void* memory, std::size_t bytes, Side side) const;

  Driver& driver_;
  StreamHandle stream_;
  std::optional<Peers> peers_;
  bool unpinned_dst_ = false;
  bool unpinned_src_ = false;
  bool uses_host_ = true;
};

/// Whether the error is cudaErrorInvalidValue. CUDA returns that, with nothing queued, for a copy that
/// crosses the end of a registration. Checking for such copies beforehand would slow all others.
[[nodiscard]] inline bool may_need_splitting(const Error& error) { return error.cuda_status() == 1; }

}  // namespace xferplan::detail
