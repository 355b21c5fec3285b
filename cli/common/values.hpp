#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"

// Readers of the values that people type. All throw Error: invalid_argument or out_of_range.

namespace xferplan::cli {

[[nodiscard]] std::string lower_case(std::string text);

/// A count of 1 or more.
[[nodiscard]] std::uint64_t parse_count(const std::string& text);

[[nodiscard]] std::uint64_t parse_seed(const std::string& text);

/// Above 0 and up to 1, typed as 0.25 or as 25%.
[[nodiscard]] double parse_fraction(const std::string& text);

/// In seconds, above 0 and up to a year, typed as 90, 90s, 1.5 min or 1h30m.
[[nodiscard]] double parse_duration(const std::string& text);

/// A size of 1 B or more.
[[nodiscard]] std::size_t parse_positive_size(const std::string& text);

/// In bytes a second, typed as 20GB/s.
[[nodiscard]] double parse_rate(const std::string& text);

/// A GPU's number.
[[nodiscard]] int parse_device(const std::string& text);

/// The index of `text` among the names, in any case and with _ for -.
[[nodiscard]] std::size_t parse_choice(const std::string& text, std::span<const std::string_view> names);

template <typename Enum>
[[nodiscard]] Enum parse_name(const std::string& text) {
  return static_cast<Enum>(parse_choice(text, detail::kNames<Enum>));
}

/// Whether an operand can only be the unit of the number before it.
[[nodiscard]] bool is_unit(const std::string& word);

/// Operands that are sizes. A unit typed without quotes, as in 1.5 GB, stays with its number.
[[nodiscard]] std::vector<std::size_t> parse_sizes(const std::vector<std::string>& words);

}  // namespace xferplan::cli
