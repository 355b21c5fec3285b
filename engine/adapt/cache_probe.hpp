#pragma once

#include <cstddef>
#include <span>

#include "engine/device/driver.hpp"

namespace xferplan::detail {

/// Reads three lines, each after the last has arrived. Their values are not used, so a write that is still
/// under way does no harm.
[[gnu::no_sanitize_thread, gnu::noinline]] inline void read_three_lines(std::span<const std::byte> memory) {
  std::size_t nothing = 0;
  for (std::size_t quarter = 1; quarter < 4; ++quarter) {
    const volatile std::byte& sample = memory[memory.size() / 4 * quarter + nothing];
    nothing = static_cast<std::size_t>(sample);
    // Hides from the compiler that the next address does not depend on the value.
    asm volatile("" : "+r"(nothing));
    nothing >>= 8U;
  }
}

/// Whether the memory is in this core's private caches: the first read then takes little longer than a
/// repeat. Costs a few hundred nanoseconds at most. A wrong answer affects only speed.
[[nodiscard]] inline bool is_in_own_cache(Driver& driver, std::span<const std::byte> memory) {
  // Three reads take 20 ns from a private cache, 100 from a shared one, and 300 from memory.
  constexpr std::chrono::nanoseconds kMostExtra{80};
  const Clock::time_point start = driver.now();
  read_three_lines(memory);
  const Clock::time_point middle = driver.now();
  read_three_lines(memory);
  return (middle - start) - (driver.now() - middle) < kMostExtra;
}

}  // namespace xferplan::detail
