#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <string_view>

#include "base/one_line.hpp"
#include "base/quiet_signals.hpp"

namespace xferplan::detail {

/// For XFERPLAN_LOG. One write, so that threads' lines do not mix. A closed or full stderr must not fail a
/// copy.
inline void write_log(std::string_view line) {
  const QuietSignals quiet;
  static_cast<void>(std::fputs(fmt::format("xferplan: {}\n", one_line(line, line.size())).c_str(), stderr));
}

}  // namespace xferplan::detail
