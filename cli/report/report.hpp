#pragma once

#include <filesystem>
#include <string>

#include "cli/common/session.hpp"
#include "cli/common/profile_choice.hpp"

namespace xferplan::cli {

struct ReportResult {
  ProfileSource source;
  std::filesystem::path file;
};

[[nodiscard]] Command report_command();
[[nodiscard]] std::string to_text(const ReportResult& result);
[[nodiscard]] std::string to_json(const ReportResult& result);

}  // namespace xferplan::cli
