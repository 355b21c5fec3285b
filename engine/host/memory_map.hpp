#pragma once

#include <cstddef>
#include <cstdint>

namespace xferplan::detail {

// These read /proc/self/maps, which takes from tens of microseconds to a millisecond.

[[nodiscard]] bool maps_a_file(std::uintptr_t address);

/// Whether the CPU may read every byte of the range and, with `for_writing`, write it.
[[nodiscard]] bool is_accessible(std::uintptr_t address, std::size_t bytes, bool for_writing);

}  // namespace xferplan::detail
