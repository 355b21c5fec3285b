#pragma once

#include "engine/copies/descriptor.hpp"

namespace xferplan::detail {

/// The host's side of a shape, which is made of runs.
class ShapedHost : public HostSide {
 public:
  /// `run_bytes` and `pitch` are those of a typical run.
  ShapedHost(const Plan& plan, std::size_t packed_bytes, std::size_t run_bytes, std::size_t pitch);

  void move(std::size_t offset, std::size_t bytes, std::byte* packed) const final;
  [[nodiscard]] std::size_t packed_bytes(const Plan& /*plan*/) const final { return packed_bytes_; }
  [[nodiscard]] std::size_t effort() const final { return effort_; }

 protected:
  /// As move(), with long runs copied by `copy_long`.
  virtual void move_runs(std::size_t offset, std::size_t bytes, std::byte* packed,
                         CopyLoop copy_long) const = 0;

 private:
  bool up_;
  Store store_;
  CopyLoop copy_;
  bool short_runs_;
  std::size_t packed_bytes_;
  std::size_t effort_;
};

/// The device's side of a shape. Plan::scatter selects the copy engine or a kernel.
class ShapedDevice : public DeviceSide {
 public:
  ShapedDevice(Driver& driver, const Plan& plan, const AuxBuffers& aux)
      : driver_(driver), plan_(plan), scratch_(aux.scratch) {}

  void queue(std::size_t offset, std::size_t bytes, const Block& slot, StreamHandle stream) final;

 protected:
  [[nodiscard]] Driver& driver() const { return driver_; }

  // Both move packed bytes [offset, offset + bytes), which are stored at `chunk`.

  virtual void queue_copies(std::size_t offset, std::size_t bytes, std::uintptr_t chunk,
                            StreamHandle stream) = 0;
  virtual void queue_kernel(std::size_t offset, std::size_t bytes, DeviceAddress chunk, bool over_link,
                            StreamHandle stream) = 0;

 private:
  Driver& driver_;
  Plan plan_;
  std::byte* scratch_;
};

}  // namespace xferplan::detail
