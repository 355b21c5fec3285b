#pragma once

#include <string>
#include <vector>

#include "cli/common/session.hpp"
#include "cli/common/overview.hpp"
#include "cli/common/profile_choice.hpp"

namespace xferplan::cli {

struct Calibration {
  int device = 0;
  double elapsed_seconds = 0;
  ProfileSource source;
  std::vector<PathOverview> paths;
};

struct CalibrateResult {
  std::vector<Calibration> devices;
};

[[nodiscard]] Command calibrate_command();
[[nodiscard]] std::string to_text(const CalibrateResult& result);
[[nodiscard]] std::string to_json(const CalibrateResult& result);

}  // namespace xferplan::cli
