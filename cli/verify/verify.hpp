#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "calibrate/verify/verification.hpp"
#include "cli/common/session.hpp"
#include "cli/common/profile_choice.hpp"

namespace xferplan::cli {

struct VerifyResult {
  ProfileSource source;
  int device = 0;
  std::string gpu;  ///< The one that ran, which a named profile need not describe.
  std::uint64_t seed = 0;
  std::vector<detail::CaseResult> cases;
  detail::Scores scores;
  bool fits = false;
};

[[nodiscard]] Command verify_command();
[[nodiscard]] std::string to_text(const VerifyResult& result);
[[nodiscard]] std::string to_json(const VerifyResult& result);

/// "contiguous", "rectangle" or "batch".
[[nodiscard]] std::string_view form_word(detail::Form form);
/// "1.3 MiB up, pageable", and for a shape its rows or pieces.
[[nodiscard]] std::string case_words(const detail::CopyCase& copy);

}  // namespace xferplan::cli
