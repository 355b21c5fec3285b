#pragma once

#include <string>

#include "bindings/preload/tally.hpp"
#include "cli/common/session.hpp"

namespace xferplan::cli {

/// Once the program has been started, the command never returns: the process ends as the program did.
[[nodiscard]] Command run_command();

/// The table and the advice of --summary and --observe.
[[nodiscard]] std::string to_text(const preload::Tally& tally, preload::Mode mode);

}  // namespace xferplan::cli
