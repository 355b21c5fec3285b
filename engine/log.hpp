#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <string_view>

namespace xferplan::detail {

/// For XFERPLAN_LOG. One write, so that threads' lines do not mix. A closed stream must not fail a copy.
inline void write_log(std::string_view line) {
  static_cast<void>(std::fputs(fmt::format("xferplan: {}\n", line).c_str(), stderr));
}

}  // namespace xferplan::detail
