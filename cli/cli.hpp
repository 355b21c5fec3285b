#pragma once

#include <string>
#include <vector>

#include "cli/common/session.hpp"

namespace xferplan::cli {

/// Runs a command line, given without the program's name, and returns the exit status.
[[nodiscard]] int run(const std::vector<std::string>& arguments, const Console& console);

}  // namespace xferplan::cli
