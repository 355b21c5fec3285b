#pragma once

#include <cstddef>
#include <optional>
#include <xferplan/request.hpp>

#include "engine/driver.hpp"
#include "planner/units.hpp"

namespace xferplan::detail {

/// What two pointers turn out to be.
struct Endpoints {
  Direction direction = Direction::host;
  Memory memory = Memory::pageable;  ///< Pageable stands for all unpinned memory.
  Allocation dst;
  Allocation src;

  [[nodiscard]] static Endpoints between(const Allocation& dst, const Allocation& src);

  /// The GPU whose context should serve the copy, if the pointers name one.
  [[nodiscard]] std::optional<int> gpu() const {
    return direction == Direction::host ? std::nullopt
                                        : std::optional((direction == Direction::down ? src : dst).device);
  }
};

inline bool is_sound_range(const void* memory, std::size_t bytes) {
  return memory != nullptr && bytes <= kMaxRequestBytes &&
         reinterpret_cast<std::uintptr_t>(memory) + bytes >= bytes;
}

/// For a range that starts in the allocation.
inline bool is_within(const Allocation& allocation, const void* memory, std::size_t bytes) {
  return allocation.space == Space::unregistered ||
         bytes <= allocation.base + allocation.bytes - reinterpret_cast<std::uintptr_t>(memory);
}

/// `what` names the range in the error, such as "the source". Throws Error: invalid_argument for a null
/// pointer, out_of_range for a size that overflows.
void check_range(const void* memory, std::size_t bytes, const char* what);

/// Throws Error: out_of_range if CUDA knows the allocation and the range leaves it.
void check_within(const Allocation& allocation, const void* memory, std::size_t bytes, const char* what);

/// Throws Error: out_of_range if negative strides reach so far below `memory` that they leave its allocation.
void check_below(const Allocation& allocation, const void* memory, std::size_t bytes, const char* what);

/// The allocation at `memory`, after check_within().
[[nodiscard]] Allocation locate_range(Driver& driver, const void* memory, std::size_t bytes,
                                      const char* what);

}  // namespace xferplan::detail
