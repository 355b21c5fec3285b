#pragma once

#include <string>
#include <string_view>

#include "planner/profile/profile_data.hpp"

namespace xferplan::detail {

/// Reads the TOML that docs/profile.md describes. `file_name` is only for messages.
/// Throws Error: bad_profile or newer_profile.
[[nodiscard]] ProfileData parse_profile(std::string_view text, std::string_view file_name);

/// Rounds costs to five significant digits. Parsing the text and formatting it again changes nothing.
[[nodiscard]] std::string format_profile(const ProfileData& profile);

}  // namespace xferplan::detail
