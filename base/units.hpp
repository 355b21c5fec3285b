#pragma once

#include <cstddef>

namespace xferplan::detail {

inline constexpr std::size_t kKiB = std::size_t{1} << 10;
inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;

inline constexpr std::size_t kSmallestPageBytes = 4 * kKiB;

/// The largest request: all that 48 address bits can name.
inline constexpr std::size_t kMaxRequestBytes = std::size_t{1} << 48;

constexpr std::size_t divide_up(std::size_t value, std::size_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::size_t round_up(std::size_t value, std::size_t step) { return divide_up(value, step) * step; }

/// The largest power of two that divides `value`.
constexpr std::size_t alignment_of(std::size_t value) { return value & -value; }

constexpr std::size_t round_down(std::size_t value, std::size_t step) { return value / step * step; }

}  // namespace xferplan::detail
