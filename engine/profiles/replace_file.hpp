#pragma once

#include <filesystem>
#include <string_view>

namespace xferplan::detail {

/// Whether it is absent or regular. Replacing anything else would put a file in the place of a device.
[[nodiscard]] bool is_replaceable(const std::filesystem::path& file);

/// Writes the file, or a link's target, whole or not at all, and makes its folders. Throws std::system_error.
void replace_file(const std::filesystem::path& file, std::string_view text);

}  // namespace xferplan::detail
