#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace xferplan::detail {

/// Makes outside text fit for one line of a terminal, or for XML: a question mark replaces each control
/// character, line separator, noncharacter and byte that is not UTF-8. It keeps the whole characters within
/// `max_length` bytes. The default holds any ordinary path.
[[nodiscard]] std::string one_line(std::string_view text, std::size_t max_length = 400);

}  // namespace xferplan::detail
