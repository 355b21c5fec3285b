#pragma once

#include <filesystem>
#include <string>

#include "cli/common/profile_choice.hpp"
#include "cli/common/session.hpp"

namespace xferplan::cli {

struct ReportArguments {
  ProfileChoice choice;
  ProfileChoice compared;
  std::optional<std::filesystem::path> verify;
  std::filesystem::path output = "xferplan-report.html";
};

struct ReportResult {
  ProfileSource source;
  std::filesystem::path file;
};

[[nodiscard]] ReportResult make_report(const ReportArguments& arguments, const Session& session);

[[nodiscard]] std::string to_text(const ReportResult& result);
[[nodiscard]] std::string to_json(const ReportResult& result);

}  // namespace xferplan::cli
