#include "base/size_text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <initializer_list>

#include <fmt/format.h>
#include <xferplan/error.hpp>

#include "base/one_line.hpp"
#include "base/units.hpp"

namespace xferplan::detail {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHowToWrite = "write it like 96B, 4k, 700MiB or 1.5GB";

// Several times the longest size that anyone types.
constexpr std::size_t kMaxSizeLength = 100;

struct Prefix {
  std::string_view letter;
  std::string_view decimal_word;
  std::string_view binary_word;
};

/// Peta is here so that it is refused for being too large, not for being unknown.
constexpr auto kPrefixes = std::to_array<Prefix>({{"k", "kilo", "kibi"},
                                                  {"m", "mega", "mebi"},
                                                  {"g", "giga", "gibi"},
                                                  {"t", "tera", "tebi"},
                                                  {"p", "peta", "pebi"}});

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

std::string_view take_while(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(taken.size());
  return taken;
}

/// Trims the text, and turns the spaces that come with pasted text (no-break, thin, narrow) into plain ones.
std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    if (!take_while(text, " \t\r\n").empty() || take_prefix(text, "\u00A0") || take_prefix(text, "\u2009") ||
        take_prefix(text, "\u202F")) {
      if (!plain.empty() && plain.back() != ' ') plain += ' ';
    } else {
      plain += text.front();
      text.remove_prefix(1);
    }
  }
  if (plain.ends_with(' ')) plain.pop_back();
  return plain;
}

/// Multiplies a number of any length, written in decimal digits, so that no size is ever rounded twice.
std::string times(std::string digits, std::uint64_t factor) {
  std::uint64_t carry = 0;
  for (std::size_t index = digits.size(); index-- > 0;) {
    carry += static_cast<std::uint64_t>(digits[index] - '0') * factor;
    digits[index] = kDigits[carry % 10];
    carry /= 10;
  }
  return std::to_string(carry) + digits;
}

/// Reads one size from left to right.
class SizeReader {
 public:
  explicit SizeReader(std::string_view typed) : typed_(typed) {}

  std::size_t read() {
    if (typed_.size() > kMaxSizeLength) refuse("is too long", kHowToWrite);
    const std::string plain = with_plain_spaces(typed_);
    std::string_view rest = plain;
    if (rest.empty()) refuse("is empty", kHowToWrite);
    if (rest.starts_with('-') || rest.starts_with("\u2212")) refuse("is negative", "give zero or more bytes");
    take_prefix(rest, "+");

    const std::string whole = take_whole_part(rest);
    const std::string_view fraction = take_prefix(rest, ".") ? take_while(rest, kDigits) : "";
    if (whole.empty() && fraction.empty()) refuse("does not start with a number", kHowToWrite);
    const int exponent = take_exponent(rest);
    take_prefix(rest, " ");
    const std::uint64_t unit = unit_bytes(rest);
    if (unit == 1 && exponent == 0 && fraction.size() == 3) {
      refuse("is ambiguous, as its point may separate thousands",
             "write whole bytes without it, or add a unit");
    }
    return to_bytes(times(whole + std::string(fraction), unit), exponent - static_cast<int>(fraction.size()),
                    /*may_round=*/unit > 1);
  }

 private:
  [[noreturn]] void refuse(std::string_view problem, std::string_view remedy,
                           ErrorCode code = ErrorCode::invalid_argument) const {
    throw Error(code, fmt::format("size '{}' {}; {}", one_line(typed_, kMaxSizeLength), problem, remedy));
  }

  /// The digits before any point, without the separators between their groups.
  std::string take_whole_part(std::string_view& rest) const {
    std::string digits(take_while(rest, kDigits));
    const std::size_t first_group = digits.size();
    int commas = 0;
    bool in_thousands = true;
    while (!digits.empty() && rest.find_first_of(",_' ") == 0 && rest.find_first_of(kDigits) == 1) {
      const char separator = rest.front();
      rest.remove_prefix(1);
      const std::string_view group = take_while(rest, kDigits);
      commas += separator == ',' ? 1 : 0;
      in_thousands = in_thousands && (separator == '_' || (group.size() == 3 && first_group <= 3));
      digits += group;
    }
    if (commas == 1 && !rest.starts_with('.')) {
      refuse("is ambiguous, as its comma may be a decimal mark or separate thousands",
             "write a fraction like 1.5 and thousands like 1500");
    }
    if (!in_thousands) refuse("has digits in groups that are not thousands", "leave out the separators");
    return digits;
  }

  static int take_exponent(std::string_view& rest) {
    std::string_view after = rest;
    if (!take_prefix(after, "e") && !take_prefix(after, "E")) return 0;
    const bool negative = !take_prefix(after, "+") && take_prefix(after, "-");
    const std::string_view digits = take_while(after, kDigits);
    if (digits.empty()) return 0;
    rest = after;
    std::uint8_t magnitude = UINT8_MAX;  // Kept on overflow: any larger exponent has the same outcome.
    std::from_chars(digits.data(), digits.data() + digits.size(), magnitude);
    return negative ? -magnitude : magnitude;
  }

  [[nodiscard]] std::uint64_t unit_bytes(std::string_view typed_unit) const {
    std::string unit(typed_unit);
    for (char& c : unit) {
      if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    }
    if (is_one_of(unit, {"", "b", "byte", "bytes"})) return 1;
    if (unit.ends_with("bit") || unit.ends_with("bits")) refuse("is in bits", "give bytes, like 1GB or 1GiB");

    std::uint64_t decimal = 1;
    std::uint64_t binary = 1;
    for (const Prefix& prefix : kPrefixes) {
      decimal *= 1000;
      binary *= 1024;
      std::string_view rest = unit;
      const bool is_binary = take_prefix(rest, prefix.binary_word) ||
                             (!take_prefix(rest, prefix.decimal_word) && take_prefix(rest, prefix.letter) &&
                              (take_prefix(rest, "i") || rest.empty()));
      if (rest.size() == unit.size() || !is_one_of(rest, {"", "b", "byte", "bytes"})) continue;
      // Mixed case such as "Gb" is deliberate, and by convention means bits.
      if (typed_unit.ends_with('b') && typed_unit.front() != unit.front()) {
        refuse("is ambiguous, as a small b after a capital means bits", "for bytes, end it with a capital B");
      }
      return is_binary ? binary : decimal;
    }
    refuse(fmt::format("has '{}' where its unit should be", one_line(typed_unit)), kHowToWrite);
  }

  /// digits * 10^exponent.
  [[nodiscard]] std::size_t to_bytes(std::string digits, int exponent, bool may_round) const {
    const auto decimals = static_cast<std::size_t>(std::max(-exponent, 0));
    digits.insert(0, decimals, '0').append(static_cast<std::size_t>(std::max(exponent, 0)), '0');
    const std::size_t point = digits.size() - decimals;
    const bool has_fraction = digits.find_first_not_of('0', point) != std::string::npos;

    std::size_t bytes = kMaxRequestBytes + 1;  // Kept on overflow.
    std::from_chars(digits.data(), digits.data() + point, bytes);
    if (bytes > kMaxRequestBytes || (bytes == kMaxRequestBytes && has_fraction)) {
      refuse("is too large", fmt::format("give at most {}", format_size(kMaxRequestBytes)),
             ErrorCode::out_of_range);
    }
    if (!has_fraction) return bytes;
    if (!may_round || bytes == 0) refuse("is not a whole number of bytes", "round it, or use a larger unit");
    return digits[point] >= '5' ? bytes + 1 : bytes;
  }

  std::string_view typed_;
};

/// Three significant digits, in the first unit that keeps the number below one step.
std::string in_best_unit(double value, double step, std::initializer_list<std::string_view> units) {
  const std::string_view* unit = units.begin();
  for (; std::round(std::abs(value)) >= step && unit + 1 != units.end(); ++unit) {
    value /= step;
  }
  return std::abs(value) >= 100 ? fmt::format("{:.0f} {}", value, *unit)
                                : fmt::format("{:.3g} {}", value, *unit);
}

}  // namespace

std::size_t parse_size(std::string_view text) { return SizeReader(text).read(); }

std::string format_size(std::size_t bytes) {
  return in_best_unit(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string format_seconds(double seconds) {
  return seconds == 0 ? "0 s" : in_best_unit(seconds * 1e9, 1000, {"ns", "us", "ms", "s"});
}

std::string format_rate(double bytes_per_second) {
  // GB/s is the last unit, so that device memory and the link can be compared at a glance.
  return in_best_unit(bytes_per_second, 1000, {"B/s", "kB/s", "MB/s", "GB/s"});
}

}  // namespace xferplan::detail
