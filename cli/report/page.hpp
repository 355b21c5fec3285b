#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/report/figures.hpp"

namespace xferplan::cli::report {

using Subjects = std::vector<Subject>;

/// One or two subjects, as a page that needs no other file and runs no script.
[[nodiscard]] std::string html_page(const Subjects& subjects,
                                    const std::optional<Verification>& verification);

/// The page's first charts, as a file of their own.
[[nodiscard]] std::string headline_svg(const Subject& subject);

}  // namespace xferplan::cli::report
