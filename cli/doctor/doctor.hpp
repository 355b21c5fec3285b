#pragma once

#include <string>
#include <vector>

#include "cli/doctor/findings.hpp"

namespace xferplan::cli {

struct DoctorResult {
  System system;
  std::vector<Finding> findings;
};

[[nodiscard]] DoctorResult doctor(std::optional<int> device);

[[nodiscard]] std::string to_text(const DoctorResult& result);
[[nodiscard]] std::string to_json(const DoctorResult& result);

}  // namespace xferplan::cli
