#include "engine/host/environment.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string>
#include <xferplan/error.hpp>

#include "base/one_line.hpp"
#include "base/size_text.hpp"

namespace xferplan::detail {
namespace {

std::optional<std::string> text_of(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library never sets one.
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

/// Parses a variable's trimmed value, and adds the variable's name to any error.
template <typename Parse>
auto parsed(const char* name, Parse parse) -> std::optional<decltype(parse(""))> {
  std::string text = text_of(name).value_or("");
  constexpr const char* kSpace = " \t\r\n";
  text.erase(text.find_last_not_of(kSpace) + 1).erase(0, text.find_first_not_of(kSpace));
  if (text.empty()) {
    return std::nullopt;
  }
  try {
    return parse(text);
  } catch (const Error& error) {
    throw Error(ErrorCode::invalid_argument, fmt::format("{}: {}", name, error.what()));
  }
}

bool parse_switch(const std::string& text) {
  const auto is_one_of = [&](std::initializer_list<const char*> words) {
    return std::any_of(words.begin(), words.end(),
                       [&](const char* word) { return strcasecmp(text.c_str(), word) == 0; });
  };
  if (is_one_of({"1", "true", "yes", "on"})) {
    return true;
  }
  if (is_one_of({"0", "false", "no", "off"})) {
    return false;
  }
  throw Error(ErrorCode::invalid_argument,
              fmt::format("'{}' is neither on nor off; set it to 1 or 0", one_line(text)));
}

unsigned parse_thread_count(const std::string& text) {
  unsigned count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count == 0) {
    throw Error(
        ErrorCode::invalid_argument,
        fmt::format("'{}' is not a count of threads; set it to a whole number, 1 or more", one_line(text)));
  }
  return count;
}

}  // namespace

Environment Environment::read() {
  return {.profile = text_of("XFERPLAN_PROFILE"),
          .limits = {.max_threads = parsed("XFERPLAN_MAX_THREADS", parse_thread_count),
                     .max_pinned_bytes = parsed("XFERPLAN_MAX_PINNED", parse_size)},
          .disable = parsed("XFERPLAN_DISABLE", parse_switch).value_or(false),
          .log = parsed("XFERPLAN_LOG", parse_switch).value_or(false)};
}

Limits Environment::under(Limits given) const {
  given.max_threads = given.max_threads ? given.max_threads : limits.max_threads;
  given.max_pinned_bytes = given.max_pinned_bytes ? given.max_pinned_bytes : limits.max_pinned_bytes;
  return given;
}

}  // namespace xferplan::detail
