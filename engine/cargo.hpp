#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <xferplan/plan.hpp>

#include "engine/endpoints.hpp"
#include "engine/staging/sides.hpp"
#include "engine/staging/stager.hpp"

namespace xferplan::detail {

/// One copy's checked pointers, in whatever shape. It offers what the routes need to move them.
class Cargo : Immovable {
 public:
  Cargo(Driver& driver, const Endpoints& ends) : driver_(driver), ends_(ends) {}
  virtual ~Cargo() = default;

  [[nodiscard]] Driver& driver() const { return driver_; }
  [[nodiscard]] const Endpoints& ends() const { return ends_; }

  [[nodiscard]] virtual Request request() const = 0;
  /// The host memory if the copy touches every byte of one range, and otherwise empty.
  [[nodiscard]] virtual std::span<std::byte> host_range() const = 0;

  /// CUDA's blocking call for this shape, in a default stream.
  virtual void copy_directly(StreamHandle default_stream) const = 0;
  /// CUDA's asynchronous call for this shape.
  virtual void queue_directly(StreamHandle stream) const = 0;

  [[nodiscard]] virtual std::unique_ptr<HostSide> host_side(const Plan& plan) const = 0;
  [[nodiscard]] virtual std::unique_ptr<DeviceSide> device_side(const Plan& plan) const = 0;

 private:
  Driver& driver_;
  Endpoints ends_;
};

/// Runs the cargo through the seat's slots, as run_blocking() does.
void stage(const Stager::Seat& seat, const Plan& plan, const Cargo& cargo, DeviceSide* device);

class ContiguousCargo final : public Cargo {
 public:
  ContiguousCargo(Driver& driver, const Endpoints& ends, void* dst, const void* src, std::size_t bytes)
      : Cargo(driver, ends),
        dst_(static_cast<std::byte*>(dst)),
        src_(static_cast<std::byte*>(const_cast<void*>(src))),
        bytes_(bytes) {}

  [[nodiscard]] Request request() const override {
    return {.bytes = bytes_, .direction = ends().direction, .memory = ends().memory};
  }
  [[nodiscard]] std::span<std::byte> host_range() const override { return {is_up() ? src_ : dst_, bytes_}; }

  void copy_directly(StreamHandle default_stream) const override {
    driver().copy(dst_, src_, bytes_, default_stream);
  }
  void queue_directly(StreamHandle stream) const override { driver().queue_copy(dst_, src_, bytes_, stream); }

  [[nodiscard]] std::unique_ptr<HostSide> host_side(const Plan& plan) const override {
    return std::make_unique<ContiguousHost>(plan, host_range().data());
  }
  [[nodiscard]] std::unique_ptr<DeviceSide> device_side(const Plan& plan) const override {
    return std::make_unique<ContiguousDevice>(driver(), plan.direction, is_up() ? dst_ : src_);
  }

 private:
  [[nodiscard]] bool is_up() const { return ends().direction == Direction::up; }

  std::byte* dst_;
  std::byte* src_;  ///< Never written.
  std::size_t bytes_;
};

}  // namespace xferplan::detail
