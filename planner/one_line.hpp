#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace xferplan::detail {

/// Makes outside text fit for a one-line message. The default length holds any ordinary path.
inline std::string one_line(std::string_view text, std::size_t max_length = 400) {
  std::string line(text.substr(0, max_length));
  std::replace_if(line.begin(), line.end(), [](unsigned char c) { return c < ' ' || c == '\x7f'; }, '?');
  return text.size() > max_length ? line + "..." : line;
}

}  // namespace xferplan::detail
