#pragma once

#include <cstddef>
#include <xferplan/plan.hpp>

#include "engine/driver_scopes.hpp"
#include "engine/host/copy_loops.hpp"
#include "engine/staging/block.hpp"

namespace xferplan::detail {

// A staged copy is a packed stream of bytes that passes through slots. These two interfaces are all that
// differs between one kind of copy and another.

/// How bytes of the stream pass between the caller's side and a slot. Runs on many threads at once, and
/// never calls CUDA.
class HostSide : Immovable {
 public:
  virtual ~HostSide() = default;
  /// Fills `packed` with bytes [offset, offset + bytes) for an upload; drains it for a download.
  virtual void move(std::size_t offset, std::size_t bytes, std::byte* packed) const = 0;
};

/// How a chunk passes between a slot and device memory. Runs on the submitting thread.
class DeviceSide : Immovable {
 public:
  virtual ~DeviceSide() = default;
  virtual void queue(std::size_t offset, std::size_t bytes, const Block& slot, StreamHandle stream) = 0;
};

/// Copies between the caller's memory and a slot, in a plan's direction and with its stores.
class RunMover {
 public:
  explicit RunMover(const Plan& plan)
      : up_(plan.direction == Direction::up), copy_(loop_for(plan.store)) {}

  void operator()(std::byte* host, std::byte* packed, std::size_t bytes) const {
    up_ ? copy_(packed, host, bytes) : copy_(host, packed, bytes);
  }

 private:
  [[nodiscard]] CopyLoop loop_for(Store store) const {
    const NamedLoop& widest = streaming_loops().front();
    if (store == Store::demoting) {
      return up_ ? widest.copy_demoting_destination : widest.copy_demoting_source;
    }
    return store == Store::streaming ? widest.copy : copy_cached;
  }

  bool up_;
  CopyLoop copy_;
};

class ContiguousHost final : public HostSide {
 public:
  ContiguousHost(const Plan& plan, std::byte* memory) : move_run_(plan), memory_(memory) {}

  void move(std::size_t offset, std::size_t bytes, std::byte* packed) const override {
    move_run_(memory_ + offset, packed, bytes);
  }

 private:
  RunMover move_run_;
  std::byte* memory_;
};

class ContiguousDevice final : public DeviceSide {
 public:
  ContiguousDevice(Driver& driver, Direction direction, std::byte* memory)
      : driver_(driver), up_(direction == Direction::up), memory_(memory) {}

  void queue(std::size_t offset, std::size_t bytes, const Block& slot, StreamHandle stream) override {
    up_ ? driver_.queue_copy(memory_ + offset, slot.host, bytes, stream)
        : driver_.queue_copy(slot.host, memory_ + offset, bytes, stream);
  }

 private:
  Driver& driver_;
  bool up_;
  std::byte* memory_;
};

}  // namespace xferplan::detail
