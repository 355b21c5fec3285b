#pragma once

#include <cstddef>
#include <optional>
#include <xferplan/request.hpp>

#include "base/units.hpp"
#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// The direction and the kinds of memory of a copy, as found from its two pointers.
struct Endpoints {
  Direction direction = Direction::host;
  Memory memory = Memory::pageable;  ///< Pageable stands for all unpinned memory.
  Allocation dst;
  Allocation src;

  [[nodiscard]] static Endpoints between(const Allocation& dst, const Allocation& src);

  /// Without peer access, only CUDA's Peer calls copy between GPUs if a side is not from cudaMalloc.
  [[nodiscard]] bool needs_peer_calls() const {
    return dst.space == Space::device && src.space == Space::device && dst.device != src.device &&
           (dst.context == nullptr || src.context == nullptr);
  }
  [[nodiscard]] bool allows_cpu() const { return dst.cpu_access && src.cpu_access && !dst.read_only; }
  [[nodiscard]] bool allows_kernels() const {
    return dst.kernel_access && src.kernel_access && !dst.read_only;
  }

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

/// The bytes of one side of a copy: `bytes` from `pointer` on and, with negative strides, `below` before it.
struct Range {
  const void* pointer = nullptr;
  std::size_t bytes = 0;
  Side side = Side::src;
  std::size_t below = 0;
};

/// Describes the whole range as one allocation. Adjacent cuMemMap mappings are joined, and a host array that
/// is pinned only in part counts as unregistered. Throws Error: out_of_range if the range leaves its memory.
[[nodiscard]] Allocation locate_range(Driver& driver, const Range& range, const char* what);

/// The same, named "the destination" or "the source".
[[nodiscard]] inline Allocation locate_range(Driver& driver, const Range& range) {
  return locate_range(driver, range, range.side == Side::dst ? "the destination" : "the source");
}

}  // namespace xferplan::detail
