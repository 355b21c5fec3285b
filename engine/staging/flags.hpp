#pragma once

#include <atomic>
#include <cstdint>

#include "engine/staging/block.hpp"

namespace xferplan::detail {

/// Numbers the steps of a channel's copies. It wraps, as CUDA's comparison does.
using Ticket = std::uint32_t;

/// A view of a word in pinned memory, through which the host and a stream signal their progress.
class Flag {
 public:
  /// A cache line each, so that polling one does not slow the writes to another.
  static constexpr std::size_t kBytes = 64;

  Flag() = default;
  explicit Flag(const Block& word) : word_(word) {}

  [[nodiscard]] bool has_reached(Ticket ticket) const {
    return static_cast<std::int32_t>(word().load(std::memory_order_acquire) - ticket) >= 0;
  }
  void set(Ticket ticket) const { word().store(ticket, std::memory_order_release); }
  /// For a stream to write or wait for.
  [[nodiscard]] FlagValue at(Ticket ticket) const { return {word_.device, ticket}; }

 private:
  [[nodiscard]] std::atomic_ref<Ticket> word() const {
    return std::atomic_ref<Ticket>(*reinterpret_cast<Ticket*>(word_.host));
  }

  Block word_;
};

}  // namespace xferplan::detail
