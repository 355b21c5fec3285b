#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace xferplan::cli::report {

/// What a report draws of the output of `xferplan verify --json`.
struct Verification {
  struct Case {
    std::string request;
    std::string form;
    std::string route;
    double bytes = 0;
    double predicted_seconds = 0;
    double measured_seconds = 0;
    double best_seconds = 0;
    double error = 0;
    double regret = 0;
  };

  double median_error = 0;
  double p95_error = 0;
  double mean_regret = 0;
  double max_regret = 0;
  double noise_floor = 0;
  std::string seed = {};
  std::vector<Case> cases = {};  ///< Not empty.
};

/// Throws std::runtime_error with the cause. It is in cli/json.cpp, with all that uses nlohmann-json.
[[nodiscard]] Verification parse_verification(std::istream& input);

}  // namespace xferplan::cli::report
