#pragma once

#include <cstddef>
#include <utility>

#include <xferplan/export.hpp>

namespace xferplan {

/// Keeps host memory pinned. Destroy it before freeing the memory, and with no copy of it in flight.
/// Unpinning waits for all work on the GPU.
class XFERPLAN_API Pin {
 public:
  Pin() noexcept = default;
  ~Pin();
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  Pin(Pin&& other) noexcept : registered_(std::exchange(other.registered_, nullptr)) {}
  Pin& operator=(Pin&& other) noexcept {
    const Pin replaced(std::exchange(registered_, std::exchange(other.registered_, nullptr)));
    return *this;
  }

 private:
  friend Pin pin(const void* memory, std::size_t bytes);
  explicit Pin(const void* registered) noexcept : registered_(registered) {}

  const void* registered_ = nullptr;
};

/// Pins host memory for every GPU, outside any context's limit. If the memory is pinned already, it is left
/// alone and the handle is empty. Throws Error.
[[nodiscard]] XFERPLAN_API Pin pin(const void* memory, std::size_t bytes);

}  // namespace xferplan
