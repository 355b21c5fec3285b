#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <xferplan/plan.hpp>

#include "engine/copies/direct_calls.hpp"
#include "engine/staging/sides.hpp"
#include "planner/cost/costs.hpp"
#include "planner/shape/task.hpp"

namespace xferplan::detail {

/// What a plan is lent beside slots.
struct AuxBuffers {
  Block table;                   ///< Pinned memory of CopyDescriptor::table_bytes().
  std::byte* scratch = nullptr;  ///< Device memory, for Scatter::scratch.
};

/// One copy's checked pointers, in whatever shape. It offers what the routes need to move them.
class CopyDescriptor : Immovable {
 public:
  CopyDescriptor(Driver& driver, const Endpoints& ends) : driver_(driver), ends_(ends) {}
  virtual ~CopyDescriptor() = default;

  [[nodiscard]] Driver& driver() const { return driver_; }
  [[nodiscard]] const Endpoints& ends() const { return ends_; }

  [[nodiscard]] virtual Task task() const = 0;
  /// The host memory if the copy touches every page of one range, and otherwise empty.
  [[nodiscard]] virtual std::span<std::byte> host_range() const = 0;
  [[nodiscard]] virtual std::size_t table_bytes() const { return 0; }
  /// About how many calls queue_directly() makes.
  [[nodiscard]] virtual std::size_t direct_calls() const { return 1; }

  /// CUDA's blocking call for this shape, in a default stream. False, with nothing done, if it has none.
  [[nodiscard]] virtual bool copy_directly(StreamHandle /*default_stream*/) const { return false; }
  /// CUDA's asynchronous call for this shape.
  virtual void queue_directly(StreamHandle stream) const = 0;
  /// For Route::kernel.
  virtual void queue_kernel(const AuxBuffers& aux, StreamHandle stream) const = 0;
  /// For the routes that use the ring. They may outlive the descriptor, but not the aux.
  [[nodiscard]] virtual Sides sides(const Plan& plan, const AuxBuffers& aux) const = 0;

 private:
  Driver& driver_;
  Endpoints ends_;
};

class ContiguousDescriptor final : public CopyDescriptor {
 public:
  ContiguousDescriptor(Driver& driver, const Endpoints& ends, void* dst, const void* src, std::size_t bytes)
      : CopyDescriptor(driver, ends),
        dst_(static_cast<std::byte*>(dst)),
        src_(static_cast<std::byte*>(const_cast<void*>(src))),
        bytes_(bytes) {}

  [[nodiscard]] Task task() const override {
    return Request{.bytes = bytes_, .direction = ends().direction, .memory = ends().memory};
  }
  [[nodiscard]] std::span<std::byte> host_range() const override { return {is_up() ? src_ : dst_, bytes_}; }

  [[nodiscard]] bool copy_directly(StreamHandle default_stream) const override {
    driver().copy(dst_, src_, bytes_, default_stream);
    return true;
  }
  void queue_directly(StreamHandle stream) const override {
    DirectCalls(driver(), ends(), stream).queue(Copy{dst_, src_, bytes_});
  }
  void queue_kernel(const AuxBuffers& aux, StreamHandle stream) const override;
  [[nodiscard]] Sides sides(const Plan& plan, const AuxBuffers& aux) const override;

 private:
  [[nodiscard]] bool is_up() const { return ends().direction == Direction::up; }

  std::byte* dst_;
  std::byte* src_;  ///< Never written.
  std::size_t bytes_;
};

/// What a staged plan had best fault in before it starts.
[[nodiscard]] inline std::span<std::byte> pages_to_populate(const CopyDescriptor& descriptor,
                                                            const Plan& plan) {
  return plan.direction == Direction::down && plan.memory == Memory::untouched ? descriptor.host_range()
                                                                               : std::span<std::byte>{};
}

/// The direct route: CUDA's blocking call in a default stream where that can make the copy, and otherwise its
/// asynchronous calls, waited for.
void run_directly(const CopyDescriptor& descriptor, StreamHandle stream);

}  // namespace xferplan::detail
