#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace xferplan::cli {

/// Fills memory with bytes that differ by place and by seed, and are never zero.
void write_pattern(std::span<std::byte> memory, std::uint64_t seed);

[[nodiscard]] bool holds_pattern(std::span<const std::byte> memory, std::uint64_t seed);

}  // namespace xferplan::cli
