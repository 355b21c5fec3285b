#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/doctor/system.hpp"

namespace xferplan::cli {

enum class Status : std::uint8_t { ok, problem, unknown };

struct Verdict {
  Status status = Status::unknown;
  std::string evidence;
  std::string remedy = {};  ///< Every problem has one.
};

struct Finding {
  std::string_view check;
  Verdict verdict;
};

[[nodiscard]] std::string_view to_string(Status status);

/// One finding for each check, always in the same order. Reads nothing but its argument.
[[nodiscard]] std::vector<Finding> diagnose(const System& system);

}  // namespace xferplan::cli
