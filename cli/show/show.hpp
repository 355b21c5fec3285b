#pragma once

#include <string>
#include <vector>

#include "cli/common/session.hpp"
#include "cli/common/overview.hpp"
#include "cli/common/profile_choice.hpp"

namespace xferplan::cli {

struct ShowResult {
  ProfileSource source;
  std::vector<PathOverview> paths;
};

[[nodiscard]] Command show_command();
[[nodiscard]] std::string to_text(const ShowResult& result);
[[nodiscard]] std::string to_json(const ShowResult& result);

}  // namespace xferplan::cli
