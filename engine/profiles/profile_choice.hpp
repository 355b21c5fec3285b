#pragma once

#include <filesystem>
#include <string>
#include <vector>
#include <xferplan/profile.hpp>

#include "engine/host/environment.hpp"
#include "planner/profile/profile_data.hpp"

namespace xferplan::detail {

struct ChosenProfile {
  Profile profile;
  std::filesystem::path file;      ///< Empty for the embedded default.
  std::vector<std::string> notes;  ///< What the user should know about the choice.
};

/// XFERPLAN_PROFILE, then the installed profile of this machine, then the embedded one.
/// Throws only if a profile that was named cannot be loaded.
[[nodiscard]] ChosenProfile choose_profile(const Machine& machine, const Environment& environment);

}  // namespace xferplan::detail
