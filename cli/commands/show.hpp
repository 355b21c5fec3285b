#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/overview.hpp"
#include "cli/profile_choice.hpp"

namespace xferplan::cli {

struct ShowResult {
  ProfileSource source;
  std::vector<PathOverview> paths;
};

[[nodiscard]] Command show_command();
[[nodiscard]] std::string to_text(const ShowResult& result);
[[nodiscard]] std::string to_json(const ShowResult& result);

}  // namespace xferplan::cli
