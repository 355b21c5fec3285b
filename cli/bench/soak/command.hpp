#pragma once

#include <cstdint>
#include <string>

#include "cli/bench/soak/soak.hpp"
#include "cli/common/profile_choice.hpp"
#include "cli/common/session.hpp"

namespace xferplan::cli {

struct SoakResult {
  ProfileSource source;
  int device = 0;
  std::string gpu;
  std::uint64_t seed = 0;
  SoakRecord record;
};

/// What `bench --soak` runs. It prints the result, and then throws unless the soak passed.
void soak(double seconds, std::uint64_t seed, const ProfileChoice& choice, const Session& session);

[[nodiscard]] std::string to_text(const SoakResult& result);
[[nodiscard]] std::string to_json(const SoakResult& result);

}  // namespace xferplan::cli
