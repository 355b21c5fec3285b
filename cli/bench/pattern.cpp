#include "cli/bench/pattern.hpp"

#include <cstring>

#include "base/units.hpp"

namespace xferplan::cli {
namespace {

constexpr std::size_t kWordBytes = sizeof(std::uint64_t);

/// Calls visit(offset, word, bytes) for each word, and then for the rest.
template <typename Visit>
void for_each_word(std::size_t bytes, std::uint64_t seed, Visit visit) {
  const auto word_at = [seed](std::size_t offset) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    constexpr std::uint64_t kLowBits = 0x0101010101010101;
    return ((offset / kWordBytes + seed) * kGoldenRatio) | kLowBits;
  };
  const std::size_t whole = detail::round_down(bytes, kWordBytes);
  for (std::size_t offset = 0; offset < whole; offset += kWordBytes) {
    visit(offset, word_at(offset), kWordBytes);
  }
  visit(whole, word_at(whole), bytes - whole);
}

}  // namespace

void write_pattern(std::span<std::byte> memory, std::uint64_t seed) {
  for_each_word(memory.size(), seed, [&](std::size_t offset, std::uint64_t word, std::size_t bytes) {
    std::memcpy(memory.data() + offset, &word, bytes);
  });
}

bool holds_pattern(std::span<const std::byte> memory, std::uint64_t seed) {
  bool holds = true;
  for_each_word(memory.size(), seed, [&](std::size_t offset, std::uint64_t word, std::size_t bytes) {
    holds = holds && std::memcmp(memory.data() + offset, &word, bytes) == 0;
  });
  return holds;
}

}  // namespace xferplan::cli
