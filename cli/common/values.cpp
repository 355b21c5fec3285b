#include "cli/common/values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <xferplan/error.hpp>

#include "base/one_line.hpp"
#include "base/size_text.hpp"

namespace xferplan::cli {
namespace {

[[noreturn]] void refuse(const std::string& text, std::string_view cause_and_remedy) {
  throw Error(ErrorCode::invalid_argument, fmt::format("'{}' {}", detail::one_line(text), cause_and_remedy));
}

template <typename Number>
Number parse_number(const std::string& text, Number least, std::string_view complaint) {
  Number number = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, number);
  if (result.ec != std::errc() || result.ptr != end || number < least) {
    refuse(text, complaint);
  }
  return number;
}

/// 0 for what is no unit of time.
double seconds_in(std::string_view unit) {
  const auto is_one_of = [unit](std::initializer_list<std::string_view> names) {
    return std::find(names.begin(), names.end(), unit) != names.end();
  };
  if (is_one_of({"ms", "msec", "millisecond", "milliseconds"})) return 1e-3;
  if (is_one_of({"s", "sec", "secs", "second", "seconds"})) return 1;
  if (is_one_of({"m", "min", "mins", "minute", "minutes"})) return 60;
  if (is_one_of({"h", "hr", "hrs", "hour", "hours"})) return 3600;
  return is_one_of({"d", "day", "days"}) ? 86400 : 0;
}

}  // namespace

std::string lower_case(std::string text) {
  std::transform(text.begin(), text.end(), text.begin(),
                 [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return text;
}

std::uint64_t parse_count(const std::string& text) {
  return parse_number<std::uint64_t>(text, 1, "is not a count; give a whole number in digits, 1 or more");
}

std::uint64_t parse_seed(const std::string& text) {
  return parse_number<std::uint64_t>(text, 0, "is not a seed; give a whole number in digits");
}

double parse_fraction(const std::string& text) {
  const bool percent = text.ends_with('%');
  const char* end = text.data() + text.size() - (percent ? 1 : 0);
  double number = 0;
  const bool whole = std::from_chars(text.data(), end, number).ptr == end;
  const double fraction = percent ? number / 100 : number;
  if (!whole || !std::isnormal(fraction) || fraction < 0 || fraction > 1) {
    refuse(text, "is not a fraction; give one above 0 and up to 1, such as 0.25 or 25%");
  }
  return fraction;
}

double parse_duration(const std::string& text) {
  constexpr double kYearSeconds = 365 * 86400.0;
  const std::string lower = lower_case(text);
  std::string_view rest = lower;
  const auto take = [&rest](std::string_view characters) {
    const std::string_view taken = rest.substr(0, rest.find_first_not_of(characters));
    rest.remove_prefix(taken.size());
    return taken;
  };
  double total = 0;
  double last_unit = kYearSeconds;
  for (take(" \t"); !rest.empty(); take(" \t,")) {
    const std::string_view digits = take("0123456789.");
    double count = -1;  // Kept on an error.
    const bool is_number =
        std::from_chars(digits.begin(), digits.end(), count).ptr == digits.end() && count >= 0;
    take(" \t");
    const std::string_view name = take("abcdefghijklmnopqrstuvwxyz");
    const bool is_alone = name.empty() && rest.empty() && last_unit == kYearSeconds;
    const double unit = is_alone ? 1 : seconds_in(name);
    if (!is_number || unit == 0 || unit >= last_unit)
      refuse(text, "is not a duration; write it like 90s, 5min or 1h30m");
    total += count * unit;
    last_unit = unit;
  }
  if (total <= 0 || total > kYearSeconds)
    refuse(text, "is not from a moment to a year; give a duration such as 90s");
  return total;
}

std::size_t parse_positive_size(const std::string& text) {
  const std::size_t bytes = detail::parse_size(text);
  if (bytes == 0) {
    throw Error(ErrorCode::invalid_argument, "it cannot be 0; give 1 B or more");
  }
  return bytes;
}

double parse_rate(const std::string& text) {
  // A bare 20 is more likely meant as GB/s than as bytes a second.
  if (!lower_case(text).ends_with("/s")) {
    refuse(text, "is not a rate; give a size for each second, as in 20GB/s");
  }
  return static_cast<double>(detail::parse_size(std::string_view(text).substr(0, text.size() - 2)));
}

int parse_device(const std::string& text) {
  return parse_number(text, 0, "is not the number of a GPU; give one as CUDA counts them, from 0");
}

std::size_t parse_choice(const std::string& text, std::span<const std::string_view> names) {
  std::string name = lower_case(text);
  std::replace(name.begin(), name.end(), '_', '-');
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    refuse(text, fmt::format("is unknown; choose one of {}", fmt::join(names, ", ")));
  }
  return static_cast<std::size_t>(found - names.begin());
}

bool is_unit(const std::string& word) {
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word.front())) != 0;
}

std::vector<std::size_t> parse_sizes(const std::vector<std::string>& words) {
  std::vector<std::size_t> sizes;
  for (std::size_t index = 0; index < words.size(); ++index) {
    std::string text = words[index];
    if (index + 1 < words.size() && is_unit(words[index + 1])) {
      text += ' ' + words[++index];
    }
    sizes.push_back(detail::parse_size(text));
  }
  return sizes;
}

}  // namespace xferplan::cli
