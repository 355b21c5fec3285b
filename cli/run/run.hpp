#pragma once

#include <string>
#include <vector>

#include "bindings/preload/tally.hpp"
#include "cli/common/session.hpp"

namespace xferplan::cli {

/// Runs a program with the library preloaded. The process then ends as the program does. Throws Error.
[[noreturn]] void run_program(const std::vector<std::string>& program, preload::Mode mode,
                              const Session& session);

/// The table and the advice of --summary and --observe.
[[nodiscard]] std::string to_text(const preload::Tally& tally, preload::Mode mode);

}  // namespace xferplan::cli
