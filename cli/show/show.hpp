#pragma once

#include <string>
#include <vector>

#include "cli/common/overview.hpp"
#include "cli/common/profile_choice.hpp"
#include "cli/common/session.hpp"

namespace xferplan::cli {

struct ShowResult {
  ProfileSource source;
  std::vector<PathOverview> paths;
};

[[nodiscard]] ShowResult show(const ProfileChoice& choice, const Session& session);

[[nodiscard]] std::string to_text(const ShowResult& result);
[[nodiscard]] std::string to_json(const ShowResult& result);

}  // namespace xferplan::cli
